#include "tools/workshop/fit_speed/points.h"

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "planner/hardware/catalogue.h"
#include "planner/model/model.h"
#include "planner/plan/plan.h"
#include "planner/source/source.h"
#include "planner/speed/speed.h"
#include "planner/workload/traffic.h"
#include "quant/base/errors.h"
#include "quant/base/file.h"
#include "quant/base/json.h"
#include "quant/base/status_macros.h"

namespace blockfit {
namespace {

absl::StatusOr<PlanRequest> ReadSetup(const JsonNode& row) {
  PlanRequest request;
  ASSIGN_OR_RETURN(request.engine, row["engine"].Parse(ParseEngine));
  // Some sources say only "latest".
  if (const auto version = row["engine_version"].Parse(ParseEngineVersion); version.ok())
    request.engine.version = *version;
  ASSIGN_OR_RETURN(request.gpu, row["gpu"].Parse([](std::string_view name) {
    return GpuCatalogue::BuiltIn().Find(name);
  }));
  ASSIGN_OR_RETURN(request.expert_parallel, row["ep"].BoolOr(false));
  ASSIGN_OR_RETURN(const std::string_view quant, row["quant"].StringOr("auto"));
  if (quant != "auto" && quant != "fp8") return row["quant"].Error("only fp8 is read");
  request.quant = quant == "fp8" ? Quant::kFp8 : Quant::kAuto;
  ASSIGN_OR_RETURN(const std::string_view cache, row["kv_dtype"].StringOr("auto"));
  ASSIGN_OR_RETURN(request.kv_dtype, ParseKvDtype(cache));

  ASSIGN_OR_RETURN(request.concurrency, row["concurrency"].Int(1));
  ASSIGN_OR_RETURN(const int64_t input, row["input_tokens"].Int(1));
  ASSIGN_OR_RETURN(const int64_t output, row["output_tokens"].Int(1));
  Traffic& traffic = request.traffic.emplace(Traffic{Lengths(input), Lengths(output)});
  ASSIGN_OR_RETURN(traffic.arrivals, row["arrivals"].Parse(ParseArrivals));
  for (const auto& [key, field] :
       {std::pair("tp", &request.tp), std::pair("pp", &request.pp),
        std::pair("max_batched_tokens", &request.max_batched_tokens),
        std::pair("max_seqs", &request.max_seqs), std::pair("requests", &traffic.requests)}) {
    if (!row[key].present()) continue;
    ASSIGN_OR_RETURN(*field, row[key].Int(1));
  }
  return request;
}

absl::StatusOr<SpeedPoint> ReadPoint(const JsonNode& row, const std::string& root) {
  SpeedPoint point;
  ASSIGN_OR_RETURN(point.source, row["group"].Text());
  for (const char* key : {"group", "engine", "config", "quant", "gpu", "tp", "pp"})
    point.deployment += row[key].Serialize();
  ASSIGN_OR_RETURN(point.request, ReadSetup(row));
  ASSIGN_OR_RETURN(const std::string config, row["config"].Text());
  ASSIGN_OR_RETURN(const Model model, LoadModel(absl::StrCat(root, "/", config), {}));
  ASSIGN_OR_RETURN(point.plan, Plan(model, point.request));
  auto* figure = point.observed.begin();
  for (const char* key : {"tpot_ms", "output_tokens_per_s", "ttft_ms"}) {
    ASSIGN_OR_RETURN(*figure++, row["observed"][key].DoubleOr(0));
  }
  return point;
}

}  // namespace

SpeedFigures SpeedPoint::Predict(const SpeedConstants& constants) const {
  if (!plan.speed) return {};
  const Speed speed = EstimateSpeed(plan, request, constants);
  return {1e3 * speed.token_seconds.expected, speed.output_tokens_per_second.expected,
          1e3 * speed.first_token_seconds.expected};
}

absl::StatusOr<std::vector<SpeedPoint>> ReadSpeedPoints(const std::string& path,
                                                        const std::string& root) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  std::vector<SpeedPoint> points;
  for (const std::string_view line : absl::StrSplit(text, '\n', absl::SkipWhitespace())) {
    ASSIGN_OR_RETURN(const JsonDocument json, JsonDocument::Parse(line, path));
    const JsonNode row = json.root();
    ASSIGN_OR_RETURN(const bool dated, row["dated"].BoolOr(false));
    if (dated || !row["engine"].Parse(ParseEngine).ok()) continue;
    absl::StatusOr<SpeedPoint> point = ReadPoint(row, root);
    if (!point.ok()) return WithContext(row["id"].Serialize(), point.status());
    points.push_back(*std::move(point));
  }
  return points;
}

}  // namespace blockfit
