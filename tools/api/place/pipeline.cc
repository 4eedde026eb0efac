#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "fmt/format.h"
#include "planner/place/place.h"
#include "planner/plan/plan.h"
#include "quant/base/errors.h"
#include "quant/base/status_macros.h"
#include "quant/base/units.h"
#include "tools/api/place/forms.h"
#include "tools/api/plan/json.h"
#include "tools/api/plan/report.h"
#include "tools/api/plan/summary.h"
#include "tools/api/search/options.h"

namespace blockfit {
namespace {

struct PipelineArguments {
  Machine machine;
  PlanRequest workload;
  bool reorder = false;
};

// A plan's JSON, with the placement added.
boost::json::object PipelineJson(const PlaceResult& result) {
  boost::json::object json = ToJson(result.plan);
  json["partition"] = boost::json::value_from(result.request.partition);
  json["devices"] = boost::json::value_from(result.devices);
  json["even_max_concurrency"] = result.even_max_concurrency;
  return json;
}

report::Table StageTable(const PlaceResult& result) {
  using Align = report::Table::Align;
  report::Table table{.columns = {{"Stage"},
                                  {"GPU", Align::kLeft},
                                  {"Devices", Align::kLeft},
                                  {"Blocks"},
                                  {"Which", Align::kLeft}}};
  const auto tp = static_cast<size_t>(result.plan.settings.tp);
  for (size_t stage = 0; stage < result.plan.ranks.size(); ++stage) {
    const RankBudget& rank = result.plan.ranks[stage];
    table.rows.push_back(
        {{absl::StrCat(stage), GpuLabel(result.request.stage_gpus[stage]),
          absl::StrJoin(std::span(result.devices).subspan(stage * tp, tp), ","),
          FormatCount(rank.end_block - rank.first_block),
          fmt::format("{}{}-{}{}", stage == 0 ? "embeddings, " : "", rank.first_block,
                      rank.end_block - 1, stage + 1 == result.plan.ranks.size() ? ", head" : "")}});
  }
  return table;
}

report::Document PipelineReport(const Model& model, const PlaceResult& result) {
  const PlanResult& plan = result.plan;
  report::Document document{.title = absl::StrCat("Placement of ", model.name())};
  AddVerdict(plan, document);
  document.Add(report::Heading{"Stages"});
  document.Add(StageTable(result));
  document.Add(report::Paragraph{
      plan.max_concurrency > 0
          ? fmt::format(
                "This split has room for {:.2f} requests, and the engine's even split for {:.2f}.",
                plan.max_concurrency, result.even_max_concurrency)
          : "No split leaves room for a cache. With --host-memory or --disk, "
            "blocks can spill from the GPUs."});
  AddMemory(plan, document);
  AddCapacityChart(
      plan, CapacityCurve(model, result.request).value_or(std::vector<CapacityPoint>()), document);
  AddLinks(plan, document);
  AddAssumptions(plan, document);
  AddLaunch(plan, document);
  return document;
}

absl::StatusOr<Answer> AnswerPipeline(const Model* model, const PipelineArguments& arguments,
                                      Environment& /*environment*/) {
  const auto& [gpus, devices] = arguments.machine.cards;
  if (gpus.empty()) return BadInput("say which GPUs, in order: --gpu rtx-4090,16GiB");
  ASSIGN_OR_RETURN(PlaceResult placed,
                   Place(*model, {arguments.workload, gpus, arguments.reorder}));
  if (placed.plan.settings.nodes == 1) {
    std::vector<int64_t> numbers;
    numbers.reserve(placed.devices.size());
    for (const size_t position : placed.devices) numbers.push_back(devices[position]);
    PinDevices(numbers, placed.plan.launch);
    placed.plan.assumptions.emplace_back(
        "The GPUs were listed in nvidia-smi's order, and are on one node.");
  } else {
    placed.plan.assumptions.emplace_back(
        "Across nodes, the launch command cannot pin ranks to GPUs; a fleet file's can.");
  }
  const auto result = std::make_shared<const PlaceResult>(std::move(placed));
  return Answer{
      .to_json = [result] { return PipelineJson(*result); },
      .to_document = [result, model = *model] { return PipelineReport(model, *result); },
      .check_failure = result->plan.verdict == Verdict::kFits ? "" : Summary(result->plan)};
}

}  // namespace

Question PipelineForm() {
  Options<PipelineArguments> options;
  Include(options, &PipelineArguments::machine, Machine::GpuOptions());
  options.push_back(Bind(
      {.name = "reorder", .type = OptionType::kFlag, .help = "Choose the order of the GPUs too"},
      &PipelineArguments::reorder, ReadFlag));
  Include(options, &PipelineArguments::workload,
          WorkloadOptionsWith({"tp", "gpus_per_node", "expert_parallel", "dp_attention"}));
  return {{.name = "a pipeline", .summary = "A pipeline over unequal GPUs, by default"},
          std::move(options),
          AnswerPipeline};
}

}  // namespace blockfit
