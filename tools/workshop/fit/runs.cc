#include "tools/workshop/fit/runs.h"

#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "planner/hardware/catalogue.h"
#include "planner/source/source.h"
#include "quant/base/file.h"
#include "quant/base/json.h"
#include "quant/base/status_macros.h"

namespace blockfit {
namespace {

template <typename Number>
absl::Status ReadIfKnown(const JsonNode& node, std::optional<Number>& value) {
  if (!node.present()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const double number, node.Double());
  value = static_cast<Number>(number);
  return absl::OkStatus();
}

absl::StatusOr<PlanRequest> ReadRequest(const JsonNode& run) {
  PlanRequest request;
  ASSIGN_OR_RETURN(request.engine.version, run["engine_version"].Parse(ParseEngineVersion));
  ASSIGN_OR_RETURN(request.gpu, run["gpu"].Parse([](std::string_view name) {
    return GpuCatalogue::BuiltIn().Find(name);
  }));
  ASSIGN_OR_RETURN(request.gpu.memory_bytes, run["gpu_bytes"].IntOr(request.gpu.memory_bytes));
  ASSIGN_OR_RETURN(const std::string_view dtype, run["dtype"].StringOr("auto"));
  request.dtype = ParseDtype(dtype);
  ASSIGN_OR_RETURN(const std::string_view quant, run["quant"].StringOr("auto"));
  if (quant != "auto" && quant != "fp8") return run["quant"].Error("only fp8 is read");
  request.quant = quant == "fp8" ? Quant::kFp8 : Quant::kAuto;
  if (run["kv_dtype"].present()) {
    ASSIGN_OR_RETURN(request.kv_dtype, run["kv_dtype"].Parse(ParseKvDtype));
  }
  ASSIGN_OR_RETURN(request.eager, run["eager"].BoolOr(false));
  ASSIGN_OR_RETURN(request.context, run["context"].Int(1));
  RETURN_IF_ERROR(ReadIfKnown(run["tp"], request.tp));
  RETURN_IF_ERROR(ReadIfKnown(run["pp"], request.pp));
  RETURN_IF_ERROR(ReadIfKnown(run["utilization"], request.utilization));
  RETURN_IF_ERROR(ReadIfKnown(run["max_batched_tokens"], request.max_batched_tokens));
  RETURN_IF_ERROR(ReadIfKnown(run["max_seqs"], request.max_seqs));
  return request;
}

absl::StatusOr<Observed> ReadObserved(const JsonNode& log, int64_t context) {
  Observed observed;
  std::optional<double> tokens;
  RETURN_IF_ERROR(ReadIfKnown(log["weights_gib"], observed.weights));
  RETURN_IF_ERROR(ReadIfKnown(log["kv_gib"], observed.pool));
  RETURN_IF_ERROR(ReadIfKnown(log["activation_gib"], observed.activation));
  RETURN_IF_ERROR(ReadIfKnown(log["non_torch_gib"], observed.runtime));
  RETURN_IF_ERROR(ReadIfKnown(log["cudagraph_gib"], observed.graphs));
  RETURN_IF_ERROR(ReadIfKnown(log["max_concurrency"], observed.concurrency));
  RETURN_IF_ERROR(ReadIfKnown(log["kv_tokens"], tokens));
  if (!observed.concurrency && tokens)
    observed.concurrency = *tokens / static_cast<double>(context);
  return observed;
}

absl::StatusOr<LoggedRun> ReadRun(const JsonNode& line, const std::string& folder) {
  ASSIGN_OR_RETURN(const std::string config, line["config"].Text());
  ASSIGN_OR_RETURN(Model model,
                   LoadModel(absl::StrCat(folder, "/configs/", config, "/config.json"), {}));
  LoggedRun run = {.model = std::move(model)};
  ASSIGN_OR_RETURN(run.id, line["id"].Text());
  ASSIGN_OR_RETURN(run.family, line["family"].Text());
  ASSIGN_OR_RETURN(run.request, ReadRequest(line));
  ASSIGN_OR_RETURN(run.observed, ReadObserved(line["observed"], run.request.context.value_or(1)));
  if (line["started"].present()) {
    ASSIGN_OR_RETURN(run.started, line["started"].Bool());
  }
  return run;
}

}  // namespace

absl::StatusOr<std::vector<LoggedRun>> ReadRuns(const std::string& folder) {
  const std::string path = folder + "/runs.jsonl";
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  std::vector<LoggedRun> runs;
  for (const std::string_view line : absl::StrSplit(text, '\n', absl::SkipWhitespace())) {
    ASSIGN_OR_RETURN(const JsonDocument json,
                     JsonDocument::Parse(line, absl::StrCat(path, ", run ", runs.size() + 1)));
    ASSIGN_OR_RETURN(LoggedRun run, ReadRun(json.root(), folder));
    runs.push_back(std::move(run));
  }
  return runs;
}

}  // namespace blockfit
