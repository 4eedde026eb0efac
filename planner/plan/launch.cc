#include "planner/plan/launch.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "fmt/format.h"

namespace blockfit {
namespace {

class CommandWriter {
 public:
  CommandWriter(std::initializer_list<std::string_view> program) {
    command_.arguments.reserve(24);
    for (const std::string_view word : program) Word(word);
  }

  void Word(std::string_view word) { command_.arguments.emplace_back(word); }
  void Words(const std::vector<std::string>& words) {
    for (const std::string& word : words) Word(word);
  }
  template <typename Value>
  void Flag(std::string_view name, const Value& value) {
    Word(name);
    command_.arguments.push_back(fmt::to_string(value));
  }
  template <typename Value>
  void Flag(std::string_view name, const std::optional<Value>& value) {
    if (value) Flag(name, *value);
  }
  void Size(std::string_view name, int64_t size) {
    if (size > 1) Flag(name, size);
  }
  void Partition(std::string_view variable, const std::vector<int64_t>& partition) {
    if (partition.size() > 1)
      command_.environment.emplace_back(variable, absl::StrJoin(partition, ","));
  }

  LaunchCommand Finish(const Setup& setup) && {
    const auto& variables = setup.request->launch_environment;
    command_.environment.insert(command_.environment.end(), variables.begin(), variables.end());
    Words(setup.request->launch_arguments);
    if (!setup.model->revision().empty()) Flag("--revision", setup.model->revision());
    return std::move(command_);
  }

 private:
  LaunchCommand command_;
};

// Whether the plan is of other weights than the model's: ones that the engine cannot make as it
// loads, or those that a quantized model was made from.
bool NeedsOtherCheckpoint(const Setup& setup) {
  const Quant quant = setup.request->quant;
  if (IsGguf(*setup.model)) return !setup.gguf;
  return setup.engine() != EngineKind::kPetals &&
         (quant == Quant::kInt8 || (quant != Quant::kAuto && setup.model->is_quantized()));
}

// The Hub id, or else the folder that the config came from.
std::string ModelArgument(const Setup& setup) {
  if (NeedsOtherCheckpoint(setup)) return "MODEL";
  const Model& model = *setup.model;
  std::string_view name = model.hub_id();
  if (name.empty()) {
    name = model.name();
    if (name == "config.json") return ".";
    // A lone config, or one that came in a request, says nothing of where the weights are.
    if (!absl::ConsumeSuffix(&name, "/config.json") &&
        (name.ends_with(".json") ||
         (model.checkpoint() == nullptr && !absl::StrContains(name, '/')))) {
      return "MODEL";
    }
  }
  return absl::StrCat(name.starts_with('-') ? "./" : "", name);
}

// The flags that both engines spell alike.
void AddModelFlags(const Setup& setup, CommandWriter& command) {
  const PlanRequest& request = *setup.request;
  command.Size("--pipeline-parallel-size", setup.settings.pp);
  // An engine resolves `auto` on its first card, which may have bfloat16 where another lacks it.
  const bool unequal_cards = setup.gpus().size() > 1 && setup.settings.dtype != Dtype::kBfloat16;
  if (request.dtype || unequal_cards) command.Flag("--dtype", DtypeName(setup.settings.dtype));
  if (request.quant == Quant::kFp8) command.Flag("--quantization", setup.profile->fp8_method);
  if (request.quant == Quant::kNf4) command.Flag("--quantization", "bitsandbytes");
  if (setup.settings.eager) command.Words(setup.profile->eager_flags);
  if (request.text_only && !setup.inventory->towers.empty()) {
    command.Words(setup.profile->text_only_flags);
  }
}

// A 16-bit cache that is the model's own dtype is `auto`, which every version reads.
std::string_view CacheDtypeArgument(const Setup& setup) {
  const KvDtype dtype = setup.settings.kv_dtype;
  const std::string_view name = KvDtypeName(dtype);
  const bool stored_fp8 = setup.footprint.stored != nullptr && setup.footprint.stored->kv_dtype;
  if (dtype == KvDtype::kAuto || (name == DtypeName(setup.settings.dtype) && !stored_fp8))
    return {};
  const bool e4m3 = dtype == KvDtype::kFp8 || dtype == KvDtype::kFp8DsMla;
  return e4m3 && setup.engine() == EngineKind::kSglang ? "fp8_e4m3" : name;
}

// Whether the user's own flags say how a replica's nodes find each other.
bool PlacesRanks(const Setup& setup) {
  return std::ranges::any_of(setup.request->launch_arguments, [](std::string_view word) {
    return word.starts_with("--nnodes") || word.starts_with("--distributed") ||
           word.starts_with("--data");
  });
}

// A replica that spans nodes runs on a Ray cluster.
void AddVllmNodes(const Setup& setup, CommandWriter& command) {
  const PlanSettings& settings = setup.settings;
  if (settings.nodes == 1 || PlacesRanks(setup)) return;
  if (settings.dp_attention < settings.nodes) {
    command.Flag("--distributed-executor-backend", "ray");
    return;
  }
  command.Flag("--data-parallel-backend", "ray");
  command.Flag("--data-parallel-size-local", settings.dp_attention / settings.nodes);
}

LaunchCommand VllmCommand(const Setup& setup) {
  const PlanRequest& request = *setup.request;
  const PlanSettings& settings = setup.settings;
  CommandWriter command({"vllm", "serve", ModelArgument(setup)});
  command.Partition("VLLM_PP_LAYER_PARTITION", request.partition);
  command.Size("--tensor-parallel-size", setup.attention_tp());
  command.Size("--data-parallel-size", settings.dp_attention);
  if (settings.expert_parallel) command.Word("--enable-expert-parallel");
  AddModelFlags(setup, command);
  command.Flag("--max-model-len", settings.context);
  // A version that falls back from sizing after warm-up would choke on an explicit 1.
  if (request.utilization || settings.utilization < 1) {
    command.Flag("--gpu-memory-utilization", settings.utilization);
  }
  command.Flag("--max-num-batched-tokens", settings.max_batched_tokens);
  command.Flag("--max-num-seqs", settings.max_seqs);
  if (const std::string_view dtype = CacheDtypeArgument(setup); !dtype.empty()) {
    command.Flag("--kv-cache-dtype", dtype);
  }
  command.Flag("--block-size", request.page_tokens);
  command.Flag("--kv-cache-memory-bytes", request.cache_bytes);
  if (request.prefix_caching) {
    command.Word(*request.prefix_caching ? "--enable-prefix-caching"
                                         : "--no-enable-prefix-caching");
  }
  AddVllmNodes(setup, command);
  return std::move(command).Finish(setup);
}

LaunchCommand SglangCommand(const Setup& setup) {
  const PlanRequest& request = *setup.request;
  const PlanSettings& settings = setup.settings;
  CommandWriter command(
      {"python", "-m", "sglang.launch_server", "--model-path", ModelArgument(setup)});
  command.Partition("SGLANG_PP_LAYER_PARTITION", request.partition);
  command.Size("--tensor-parallel-size", settings.tp);
  if (setup.profile->attention_dp_flag) {
    command.Size("--attn-dp-size", settings.dp_attention);
  } else if (settings.dp_attention > 1) {
    command.Flag("--data-parallel-size", settings.dp_attention);
    command.Word("--enable-dp-attention");
  }
  if (settings.expert_parallel) command.Size("--expert-parallel-size", settings.tp);
  AddModelFlags(setup, command);
  command.Flag("--context-length", settings.context);
  command.Flag("--mem-fraction-static", settings.utilization);
  command.Flag("--chunked-prefill-size", settings.max_batched_tokens * settings.dp_attention);
  if (request.max_seqs) {
    command.Flag("--max-running-requests", *request.max_seqs * settings.dp_attention);
  }
  if (const std::string_view dtype = CacheDtypeArgument(setup); !dtype.empty()) {
    command.Flag("--kv-cache-dtype", dtype);
  }
  command.Flag("--page-size", request.page_tokens);
  command.Flag("--max-total-tokens", request.cache_tokens);
  if (!request.prefix_caching.value_or(true)) command.Word("--disable-radix-cache");
  if (settings.nodes > 1 && !PlacesRanks(setup)) {
    command.Flag("--nnodes", settings.nodes);
    command.Flag("--node-rank", 0);
    command.Flag("--dist-init-addr", "FIRST_NODE:5000");
  }
  return std::move(command).Finish(setup);
}

}  // namespace

LaunchCommand ServeCommand(const Setup& setup) {
  return setup.engine() == EngineKind::kSglang ? SglangCommand(setup) : VllmCommand(setup);
}

LaunchCommand PetalsCommand(const Setup& setup, int64_t blocks, int64_t cache_tokens) {
  CommandWriter command({"python", "-m", "petals.cli.run_server", ModelArgument(setup)});
  if (blocks > 0) command.Flag("--num_blocks", blocks);
  command.Flag("--quant_type", setup.settings.quant);
  command.Flag("--torch_dtype", DtypeName(setup.settings.dtype));
  command.Flag("--attn_cache_tokens", cache_tokens);
  command.Flag("--inference_max_length", setup.settings.context);
  if (setup.settings.tp > 1) {
    command.Word("--tensor_parallel_devices");
    for (int64_t device = 0; device < setup.settings.tp; ++device) {
      command.Word(absl::StrCat("cuda:", device));
    }
  }
  return std::move(command).Finish(setup);
}

}  // namespace blockfit
