#include "planner/engine/launch.h"

#include <utility>

#include "planner/engine/sglang/parts.h"
#include "planner/engine/torch/launch.h"

namespace blockfit {

LaunchCommand SglangCommand(const Setup& setup, const SglangRules& rules) {
  const PlanRequest& request = *setup.request;
  const PlanSettings& settings = setup.settings;
  CommandWriter command(
      {"python", "-m", "sglang.launch_server", "--model-path", ServedModel(setup)});
  command.Partition("SGLANG_PP_LAYER_PARTITION", request.partition);
  command.Size("--tensor-parallel-size", settings.tp);
  if (rules.attention_dp_flag) {
    command.Size("--attn-dp-size", settings.dp_attention);
  } else if (settings.dp_attention > 1) {
    command.Flag("--data-parallel-size", settings.dp_attention);
    command.Word("--enable-dp-attention");
  }
  if (settings.expert_parallel)
    command.Size("--expert-parallel-size", request.features.expert_sets.value_or(settings.tp));
  AddModelFlags(setup, rules, command);
  // Naming the default would promise requests of that length, which SGLang itself does not.
  if (request.context || !request.lengths.empty())
    command.Flag("--context-length", settings.context);
  command.Flag("--mem-fraction-static", settings.utilization);
  command.Flag("--chunked-prefill-size", settings.max_batched_tokens * settings.dp_attention);
  if (request.max_seqs) {
    command.Flag("--max-running-requests", *request.max_seqs * settings.dp_attention);
  }
  AddCacheDtype(setup, rules, command);
  command.Flag("--page-size", request.page_tokens);
  command.Flag("--max-total-tokens", request.cache_tokens);
  if (!request.prefix_caching.value_or(true)) command.Word("--disable-radix-cache");
  if (NeedsNodeFlags(setup)) {
    command.Flag("--nnodes", settings.nodes);
    command.Flag("--node-rank", 0);
    command.Flag("--dist-init-addr", "FIRST_NODE:5000");
  }
  return std::move(command).Finish(setup);
}

}  // namespace blockfit
