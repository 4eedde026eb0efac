#include "planner/engine/launch.h"

#include <utility>

#include "planner/engine/torch/launch.h"
#include "planner/engine/vllm/parts.h"

namespace blockfit {
namespace {

// A replica that spans nodes runs on a Ray cluster.
void AddRayFlags(const Setup& setup, CommandWriter& command) {
  const PlanSettings& settings = setup.settings;
  if (settings.dp_attention < settings.nodes) {
    command.Flag("--distributed-executor-backend", "ray");
    return;
  }
  command.Flag("--data-parallel-backend", "ray");
  command.Flag("--data-parallel-size-local", settings.dp_attention / settings.nodes);
}

}  // namespace

LaunchCommand VllmCommand(const Setup& setup, const VllmRules& rules) {
  const PlanRequest& request = *setup.request;
  const PlanSettings& settings = setup.settings;
  CommandWriter command({"vllm", "serve", ServedModel(setup)});
  command.Partition("VLLM_PP_LAYER_PARTITION", request.partition);
  command.Size("--tensor-parallel-size", setup.attention_tp());
  command.Size("--data-parallel-size", settings.dp_attention);
  if (settings.expert_parallel) command.Word("--enable-expert-parallel");
  AddModelFlags(setup, rules, command);
  command.Flag("--max-model-len", settings.context);
  // A version that falls back from sizing after warm-up would choke on an explicit 1.
  if (request.utilization || settings.utilization < 1) {
    command.Flag("--gpu-memory-utilization", settings.utilization);
  }
  command.Flag("--max-num-batched-tokens", settings.max_batched_tokens);
  command.Flag("--max-num-seqs", settings.max_seqs);
  AddCacheDtype(setup, rules, command);
  command.Flag("--block-size", request.page_tokens);
  command.Flag("--kv-cache-memory-bytes", request.cache_bytes);
  if (request.prefix_caching) {
    command.Word(*request.prefix_caching ? "--enable-prefix-caching"
                                         : "--no-enable-prefix-caching");
  }
  if (NeedsNodeFlags(setup)) AddRayFlags(setup, command);
  return std::move(command).Finish(setup);
}

}  // namespace blockfit
