// Reads the log that SGLang 0.5 and 1.0 write as they start.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "planner/engine/log_line.h"
#include "planner/engine/sglang/parts.h"
#include "planner/engine/startup_log.h"
#include "quant/base/errors.h"
#include "quant/base/status_macros.h"

namespace blockfit {
namespace {

// Version 0.5 prints its arguments as `name=value`, and 1.0 as a dict.
class ServerArguments {
 public:
  explicit ServerArguments(const LogLine& line) : line_(line), dict_(line.Has("server_args={")) {}

  // Each is unset for None.
  std::optional<std::string_view> Word(std::string_view name) const {
    const std::optional<std::string_view> word = line_.Word(Pattern(name));
    return word == "None" ? std::nullopt : word;
  }
  std::optional<int64_t> Count(std::string_view name) const { return line_.Count(Pattern(name)); }
  std::optional<double> Number(std::string_view name) const { return line_.Number(Pattern(name)); }
  std::optional<bool> Flag(std::string_view name) const { return line_.Flag(Pattern(name)); }

 private:
  std::string Pattern(std::string_view name) const {
    if (dict_) return absl::StrCat("'", name, "': {}");
    return absl::StrCat(name == "model_path" ? "(" : " ", name, "={}");
  }

  const LogLine& line_;
  bool dict_;
};

void ReadParallelArguments(const ServerArguments& arguments, StartupLog& log) {
  const int64_t groups = std::max<int64_t>(arguments.Flag("enable_dp_attention") == true
                                               ? arguments.Count("dp_size").value_or(1)
                                               : arguments.Count("attn_dp_size").value_or(1),
                                           1);
  log.pp = arguments.Count("pp_size");
  log.max_batched_tokens = arguments.Count("chunked_prefill_size");  // Already of one group.
  if (const auto requests = arguments.Count("max_running_requests"))
    log.max_seqs = *requests / groups;
  const std::optional<int64_t> tp = arguments.Count("tp_size");
  if (!tp) return;
  log.dp = groups;
  log.tp = *tp / groups;
  const int64_t expert_sets = arguments.Count("ep_size").value_or(1);
  log.expert_parallel = expert_sets > 1;
  if (expert_sets > 1 && expert_sets != *tp) log.unmodelled.emplace_back("ep_size");
}

StartupLog ReadServerArguments(const ServerArguments& arguments) {
  StartupLog log;
  log.model = arguments.Word("model_path").value_or("");
  log.dtype = arguments.Word("dtype").value_or("");
  log.kv_dtype = arguments.Word("kv_cache_dtype").value_or("");
  log.quantization = arguments.Word("quantization").value_or("");
  log.attention_backend = arguments.Word("attention_backend").value_or("");
  log.utilization = arguments.Number("mem_fraction_static");
  log.page_tokens = arguments.Count("page_size");
  log.eager = arguments.Flag("disable_cuda_graph");
  if (const auto off = arguments.Flag("disable_radix_cache")) log.prefix_caching = !*off;
  ReadParallelArguments(arguments, log);
  for (const std::string_view name : {"speculative_algorithm", "max_total_tokens", "enable_lora",
                                      "max_mamba_cache_size", "cpu_offload_gb"}) {
    const std::optional<std::string_view> value = arguments.Word(name);
    if (value && value != "False" && value != "0") log.unmodelled.emplace_back(name);
  }
  return log;
}

// What was free on the fullest GPU, before the weights and after the pools.
struct FreeMemory {
  std::optional<int64_t> before;
  std::optional<int64_t> after;
};

void ReadSglangFigures(const LogLine& line, StartupLog& log, FreeMemory& free) {
  KeepLeast(free.before, line.Gibibytes("Load weight begin. avail mem={} GB"));
  KeepLeast(free.after, line.Gibibytes("Memory pool end. avail mem={} GB"));
  if (const auto weights = line.Gibibytes(" mem usage={} GB");
      weights && line.Has("Load weight end")) {
    // Workers are named like "PP1 TP3".
    LoggedStage& stage = log.stages[line.Count(" PP{}").value_or(StartupLog::kUnnamedStage)];
    stage.weight_bytes = std::max(stage.weight_bytes, weights);
    log.architecture = line.Word(" type={}").value_or("");
  }
  if (const auto context = line.Count(" context_len={}")) {
    log.context = context;
    KeepLeast(log.kv_tokens, line.Count("max_total_num_tokens={}"));
  }
}

// Under AITER, later versions log the fraction with its scale already applied. The memory that was
// left shows which this log has.
void UndoAiterScale(const FreeMemory& free, StartupLog& log) {
  if (log.attention_backend != "aiter" || log.context <= kAiterContext || !log.utilization ||
      !free.after || !free.before || *free.before <= 0) {
    return;
  }
  const double used = 1 - static_cast<double>(*free.after) / static_cast<double>(*free.before);
  if (used > *log.utilization * (1 + kAiterScale) / 2) {
    log.utilization = std::round(*log.utilization / kAiterScale * 1000) / 1000;
  }
}

}  // namespace

absl::StatusOr<StartupLog> ReadSglangLog(std::string_view text, std::string_view file_name) {
  ASSIGN_OR_RETURN(const std::vector<std::string_view> lines, LinesOfLog(text, file_name));
  StartupLog log;
  FreeMemory free;
  std::optional<StartupLog> sized;
  const auto end_start = [&] {
    UndoAiterScale(std::exchange(free, {}), log);
    if (log.kv_tokens) sized = log;
  };
  for (const std::string_view raw : lines) {
    const LogLine line(raw);
    if (line.Has("server_args=")) {
      end_start();
      log = ReadServerArguments(ServerArguments(line));
    } else {
      ReadSglangFigures(line, log, free);
    }
  }
  end_start();
  if (sized) return *std::move(sized);
  return BadInput(
      "{}: of SGLang, it needs the line \"max_total_num_tokens=N, ... context_len=N\", and is best "
      "with \"server_args=...\" and \"Load weight end\" too",
      file_name);
}

}  // namespace blockfit
