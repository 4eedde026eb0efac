// The wording follows vLLM 0.15.1, 0.19.0, 0.24.0, 0.28.0, 0.32.0 and 0.35.0:
// v1/worker/{gpu_worker,gpu_model_runner,extensible_kv_cache}.py,
// v1/core/kv_cache_utils.py, v1/engine/core.py and utils/mem_utils.py.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "planner/engine/log_line.h"
#include "planner/engine/startup_log.h"
#include "planner/engine/vllm/parts.h"
#include "quant/base/errors.h"
#include "quant/base/status_macros.h"

namespace blockfit {
namespace {

constexpr std::string_view kArgumentsLine = "non-default args: ";
constexpr std::string_view kEngineLine = "Initializing a V1 LLM engine";

struct StageFigure {
  std::string_view pattern;
  std::optional<int64_t> LoggedStage::* field;
};

// From 0.28 the "Actual usage" line folds non-torch memory into the weights
// and graphs into the activations, and has none of these wordings.
constexpr auto kUsedMemory = std::to_array<StageFigure>({
    {"Model loading took {} GiB", &LoggedStage::weight_bytes},
    {"weights memory: {}GiB", &LoggedStage::weight_bytes},
    {"Actual usage is {} GiB for weight,", &LoggedStage::weight_bytes},
    {"torch peak memory increase: {}GiB", &LoggedStage::activation_bytes},
    {"GiB for weight, {} GiB for peak", &LoggedStage::activation_bytes},
    {"non-torch forward increase memory: {}GiB", &LoggedStage::runtime_bytes},
    {"peak activation, {} GiB for non-torch", &LoggedStage::runtime_bytes},
    {"Graph capturing finished in {*} secs, took {} GiB", &LoggedStage::graph_bytes},
    {"non-torch memory, and {} GiB for CUDAGraph", &LoggedStage::graph_bytes},
});

// From 0.34 the first line is a reservation, and the last is what remains of
// it after warm-up. That is never more, so the least of them is right.
constexpr auto kCacheMemory = std::to_array<std::string_view>({
    "Available KV cache memory: {} GiB",
    "Current kv cache memory in use is {} GiB",
    "larger than the available KV cache memory ({} GiB)",
    "Extended KV cache to {*} blocks ({} GiB)",
});

constexpr auto kUnmodelledArguments = std::to_array<std::string_view>({
    "speculative_config",
    "spec_method",
    "spec_model",
    "enable_lora",
    "enable_eplb",
    "disable_hybrid_kv_cache_manager",
    "disable_sliding_window",
    "kv_cache_dtype_skip_layers",
    "mm_encoder_only",
    "offload_group_size",
    "cpu_offload_gb",
    "kv_cache_memory_bytes",
    "num_gpu_blocks_override",
    "decode_context_parallel_size",
    "prefill_context_parallel_size",
});

// What gives such a setting away in a log that has lost its line of arguments.
constexpr auto kUnmodelledTraces = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"Loading drafter model", "speculative_config"},
    {"Using PunicaWrapper", "enable_lora"},
    {"Loaded new LoRA adapter", "enable_lora"},
    {"Total CPU offloaded parameters", "cpu_offload_gb"},
    {"as specified by kv_cache_memory_bytes", "kv_cache_memory_bytes"},
});

template <typename Field, typename Value>
void Update(Field& field, const std::optional<Value>& value) {
  if (value) field = *value;
}

template <typename Value>
void Update(std::optional<Value>& field, const std::optional<Value>& value) {
  if (value) field = value;
}

void NoteUnmodelled(std::string_view setting, StartupLog& log) {
  if (std::ranges::count(log.unmodelled, setting) == 0) log.unmodelled.emplace_back(setting);
}

// Looks for each unmodelled setting, as written between `before` and `after`.
void ReadUnmodelled(const LogLine& line, std::string_view before, std::string_view after,
                    StartupLog& log) {
  for (const std::string_view setting : kUnmodelledArguments) {
    const std::string key = absl::StrCat(before, setting, after);
    const std::optional<std::string_view> value = line.Word(key + "{}");
    const double neutral = setting.ends_with("parallel_size") ? 1 : 0;
    if (line.Has(key) && value != "None" && value != "False" && value != "[]" &&
        line.Number(key + "{}") != neutral) {
      NoteUnmodelled(setting, log);
    }
  }
}

// The command line, as a Python dict of the arguments that differ from their defaults.
void ReadArguments(const LogLine& line, StartupLog& log) {
  log.lists_arguments = line.ClosesItsBraces();
  if (log.lists_arguments) {
    log.tp = log.pp = log.dp = 1;
    log.eager = log.expert_parallel = log.text_only = false;
    log.kv_dtype = "auto";
  }
  Update(log.model, line.Word("'model_tag': {}"));
  Update(log.model, line.Word("'model': {}"));
  Update(log.context, line.Count("'max_model_len': {}"));
  Update(log.dp, line.Count("'data_parallel_size': {}"));
  Update(log.prefix_caching, line.Flag("'enable_prefix_caching': {}"));
  Update(log.quantization, line.Word("'quantization': {}"));
  Update(log.dtype, line.Word("'dtype': {}"));
  Update(log.kv_dtype, line.Word("'kv_cache_dtype': {}"));
  Update(log.tp, line.Count("'tensor_parallel_size': {}"));
  Update(log.pp, line.Count("'pipeline_parallel_size': {}"));
  Update(log.max_batched_tokens, line.Count("'max_num_batched_tokens': {}"));
  Update(log.max_seqs, line.Count("'max_num_seqs': {}"));
  Update(log.page_tokens, line.Count("'block_size': {}"));
  Update(log.utilization, line.Number("'gpu_memory_utilization': {}"));
  Update(log.eager, line.Flag("'enforce_eager': {}"));
  Update(log.expert_parallel, line.Flag("'enable_expert_parallel': {}"));
  Update(log.text_only, line.Flag("'language_model_only': {}"));
  ReadUnmodelled(line, "'", "': ", log);
}

// The engine's resolved configuration.
void ReadEngine(const LogLine& line, StartupLog& log) {
  Update(log.version, line.Word("LLM engine (v{})"));
  Update(log.model, line.Word("with config: model={}"));
  Update(log.quantization, line.Word(" quantization={}"));
  Update(log.dtype, line.Word(" dtype=torch.{}"));
  Update(log.kv_dtype, line.Word(" kv_cache_dtype={}"));
  Update(log.context, line.Count(" max_seq_len={}"));
  Update(log.tp, line.Count(" tensor_parallel_size={}"));
  Update(log.pp, line.Count(" pipeline_parallel_size={}"));
  Update(log.dp, line.Count(" data_parallel_size={}"));
  Update(log.eager, line.Flag(" enforce_eager={}"));
  Update(log.prefix_caching, line.Flag(" enable_prefix_caching={}"));
  ReadUnmodelled(line, " ", "=", log);
}

void ReadSettings(const LogLine& line, StartupLog& log) {
  Update(log.version, line.Word("vLLM API server version {}"));
  Update(log.version, line.Word("█ version {}"));  // The banner.
  Update(log.architecture, line.Word("Resolved architecture: {}"));
  Update(log.model, line.Word("Starting to load model {}"));
  if (log.model.ends_with("...")) log.model.resize(log.model.size() - 3);
  for (const auto& [trace, setting] : kUnmodelledTraces) {
    if (line.Has(trace)) NoteUnmodelled(setting, log);
  }
  Update(log.context, line.Count("Using max model len {}"));
  Update(log.context, line.Count("Maximum concurrency for {} tokens"));
  Update(log.max_batched_tokens, line.Count("prefill is enabled with max_num_batched_tokens={}"));
  Update(log.max_seqs, line.Count("Defaulting max_num_seqs to {}"));
  Update(log.utilization, line.Number("Requested memory: {} (util)"));
  Update(log.utilization, line.Number("GPU memory utilization is ({}"));
  Update(log.utilization, line.Number("The current --gpu-memory-utilization={} is"));
}

void ReadMemory(const LogLine& line, StartupLog& log) {
  // Workers are named like "Worker_DP0_PP1_TP3".
  const auto stage = [&]() -> LoggedStage& {
    return log.stages[line.Count("_PP{}").value_or(StartupLog::kUnnamedStage)];
  };
  for (const auto& [pattern, field] : kUsedMemory) {
    if (const auto bytes = line.Gibibytes(pattern)) {
      stage().*field = std::max(stage().*field, bytes);
    }
  }
  for (const std::string_view pattern : kCacheMemory) {
    if (const auto bytes = line.Gibibytes(pattern)) {
      KeepLeast(stage().cache_bytes, bytes);
    }
  }
  KeepLeast(log.gpu_bytes, line.Gibibytes("Free memory on device ({*}/{} GiB"));
  KeepLeast(log.gpu_bytes, line.Gibibytes(" total_memory={}GiB"));
  KeepLeast(log.kv_tokens, line.Count("KV cache size: {} tokens"));
  if (const auto users = line.Number(" tokens per request: {}x")) {
    log.max_concurrency = std::min(*users, log.max_concurrency.value_or(*users));
  }
}

bool SizedItsCache(const StartupLog& log) {
  return log.kv_tokens || log.max_concurrency ||
         std::ranges::any_of(
             log.stages, [](const auto& stage) { return stage.second.cache_bytes.has_value(); });
}

}  // namespace

absl::StatusOr<StartupLog> ReadVllmLog(std::string_view text, std::string_view file_name) {
  ASSIGN_OR_RETURN(const std::vector<std::string_view> lines, LinesOfLog(text, file_name));
  StartupLog log;
  std::optional<StartupLog> earlier;
  for (const std::string_view raw : lines) {
    const LogLine line(raw);
    const bool arguments = line.Has(kArgumentsLine);
    const bool engine = line.Has(kEngineLine);
    // Data-parallel engines each print the engine line, before any memory.
    if (arguments || (engine && (!log.stages.empty() || SizedItsCache(log)))) {
      StartupLog ended = std::exchange(log, {});
      if (SizedItsCache(ended)) {
        earlier = std::move(ended);
      } else {
        log.version = ended.version;  // It comes just before the arguments.
      }
    }
    if (arguments) {
      ReadArguments(line, log);
    } else if (engine) {
      ReadEngine(line, log);
    } else {
      ReadSettings(line, log);
      ReadMemory(line, log);
    }
  }
  if (SizedItsCache(log)) return log;
  if (earlier) return *std::move(earlier);
  return BadInput(
      "{}: the log does not give the cache's size. It needs one of the lines "
      "\"Available KV cache memory: N GiB\", \"GPU KV cache size: N tokens\" "
      "and \"Maximum concurrency for N tokens per request: Nx\", and is best "
      "with \"Model loading took N GiB\", \"non-default args: ...\" and "
      "\"Initializing a V1 LLM engine ...\" too. vLLM prints them at level "
      "INFO, before it starts to serve",
      file_name);
}

}  // namespace blockfit
