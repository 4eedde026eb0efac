#include "tools/api/search/report.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "fmt/format.h"
#include "planner/plan/plan.h"
#include "quant/base/units.h"
#include "tools/api/plan/json.h"
#include "tools/api/plan/report.h"
#include "tools/api/question.h"

namespace blockfit {
namespace {

using report::Table;

constexpr std::string_view kMemoryOnly =
    "This judges memory, not speed. A long pipeline or a slow card may fit and still be too slow.";
// People get the head of each list of alternatives, and JSON has them all.
constexpr size_t kAlternativesShown = 5;

std::string Hardware(const Deployment& found) {
  return absl::StrCat(found.plan.settings.gpus, " x ", GpuLabel(found.request.gpu));
}

boost::json::array DeploymentsJson(std::span<const Deployment> list) {
  boost::json::array json;
  for (const Deployment& found : list) {
    const PlanResult& plan = found.plan;
    boost::json::object entry{{"gpu", GpuLabel(found.request.gpu)},
                              {"gpus", plan.settings.gpus},
                              {"tp", plan.settings.tp},
                              {"pp", plan.settings.pp},
                              {"replicas", plan.settings.replicas},
                              {"change", ToJsonArray(found.change)},
                              {"price", OrNull(found.price)},
                              {"users", plan.users},
                              {"users_low", plan.users_low},
                              {"max_context", plan.max_context},
                              {"extrapolated", plan.extrapolated}};
    AddLaunchJson(plan.launch, entry);
    json.push_back(std::move(entry));
  }
  return json;
}

Table DeploymentTable(std::span<const Deployment> list) {
  const bool priced = list.front().price.has_value();
  const bool changed = !list.front().change.empty();
  Table table{.columns = {{"GPU", Table::Align::kLeft},
                          {"GPUs"},
                          {"TP"},
                          {"PP"},
                          {"Replicas"},
                          {"Users"},
                          {"At least"}}};
  if (priced) table.columns.push_back({"Price"});
  if (changed) table.columns.push_back({"With", Table::Align::kLeft});
  for (const Deployment& found : list) {
    const PlanSettings& settings = found.plan.settings;
    std::vector<std::string>& cells = table.rows.emplace_back().cells;
    cells.push_back(GpuLabel(found.request.gpu));
    for (const int64_t count : {settings.gpus, settings.tp, settings.pp, settings.replicas,
                                found.plan.users, found.plan.users_low}) {
      cells.push_back(FormatCount(count));
    }
    if (priced) cells.push_back(found.price ? fmt::format("{:.2f}", *found.price) : "");
    if (changed) cells.push_back(absl::StrJoin(found.change, " "));
  }
  return table;
}

void AddAlternatives(std::string title, std::span<const Deployment> list,
                     report::Document& document) {
  if (list.empty()) return;
  if (list.size() > kAlternativesShown)
    title += fmt::format(" (best {} of {})", kAlternativesShown, list.size());
  document.Add(report::Heading{std::move(title)});
  document.Add(DeploymentTable(list.first(std::min(list.size(), kAlternativesShown))));
}

// GPUs that are left out for the same reason share a line.
void AddExcluded(std::span<const ExcludedGpu> excluded, report::Document& document) {
  if (excluded.empty()) return;
  std::map<std::string_view, std::vector<std::string>> by_reason;
  for (const auto& [gpu, reason] : excluded) by_reason[reason].push_back(GpuLabel(gpu));
  report::List list;
  for (const auto& [reason, gpus] : by_reason)
    list.items.push_back(absl::StrCat(absl::StrJoin(gpus, ", "), ": ", reason));
  document.Add(report::Heading{"Left out"});
  document.Add(std::move(list));
}

}  // namespace

std::string Summary(const SearchResult& result) {
  if (result.results.empty()) return "No set-up serves this workload at the requested precision.";
  const Deployment& best = result.results.front();
  const PlanSettings& settings = best.plan.settings;
  return fmt::format("The {} set-up for {} at {} tokens is {} (TP {}, PP {}{}).",
                     best.price ? "cheapest" : "smallest",
                     FormatCount(settings.concurrency, "user"), FormatCount(settings.context),
                     Hardware(best), settings.tp, settings.pp,
                     settings.replicas > 1 ? ", " + FormatCount(settings.replicas, "replica") : "");
}

boost::json::object ToJson(const SearchResult& result) {
  boost::json::array excluded;
  for (const auto& [gpu, reason] : result.excluded)
    excluded.push_back(boost::json::object{{"gpu", GpuLabel(gpu)}, {"reason", reason}});
  boost::json::object json{{"summary", Summary(result)}, {"note", kMemoryOnly}};
  json["results"] = DeploymentsJson(result.results);
  json["unpipelined"] = DeploymentsJson(result.unpipelined);
  json["expert_parallel"] = DeploymentsJson(result.expert_parallel);
  json["lossy"] = DeploymentsJson(result.lossy);
  json["excluded"] = std::move(excluded);
  json["best_plan"] =
      result.results.empty() ? boost::json::value() : ToJson(result.results.front().plan);
  return json;
}

report::Document SearchReport(const Model& model, const SearchResult& result) {
  report::Document document{.title = absl::StrCat("Set-ups for ", model.name())};
  document.Add(report::Paragraph{
      Summary(result), result.results.empty() ? report::Tone::kBad : report::Tone::kGood});
  document.Add(report::Paragraph{std::string(kMemoryOnly), report::Tone::kMuted});
  if (!result.results.empty()) document.Add(DeploymentTable(result.results));
  AddAlternatives("Without a pipeline", result.unpipelined, document);
  AddAlternatives("Fewer GPUs with expert parallelism", result.expert_parallel, document);
  AddAlternatives("Fewer GPUs at a loss of precision", result.lossy, document);
  AddExcluded(result.excluded, document);
  if (result.results.empty()) return document;

  const PlanResult& best = result.results.front().plan;
  report::Chart chart;
  chart.marker = {best.settings.context, best.settings.concurrency};
  for (const Deployment& found : result.results)
    AddCurve(Hardware(found), model, found.request, chart);
  AddCurves(std::move(chart), document);
  document.Add(report::Heading{absl::StrCat("The best: ", Hardware(result.results.front()))});
  AddVerdict(best, document);
  AddMemory(best, document);
  AddAssumptions(best, document);
  AddLaunch(best, document);
  return document;
}

void AddCurve(std::string label, const Model& model, const PlanRequest& request,
              report::Chart& chart) {
  constexpr size_t kMostSeries = 4;
  if (chart.series.size() == kMostSeries) return;
  const auto curve = CapacityCurve(model, request);
  if (!curve.ok()) return;
  report::Chart::Series& series = chart.series.emplace_back(std::move(label));
  for (const CapacityPoint& point : *curve) series.points.push_back({point.context, point.users});
}

void AddCurves(report::Chart chart, report::Document& document) {
  if (chart.series.empty()) return;
  chart.x_label = "Context";
  chart.y_label = "Users";
  document.Add(report::Heading{"Users against context"});
  document.Add(std::move(chart));
}

std::vector<std::string> ModelNotes(const Model& model) {
  const auto inventory = model.inventory();
  return inventory.ok() ? (*inventory)->notes : std::vector<std::string>();
}

Answer WithAssumptions(const std::vector<std::string>& assumptions, Answer answer) {
  if (assumptions.empty()) return answer;
  answer.to_json = [assumptions, rest = std::move(answer.to_json)] {
    boost::json::object json = rest();
    json["assumptions"] = ToJsonArray(assumptions);
    return json;
  };
  answer.to_document = [assumptions, rest = std::move(answer.to_document)] {
    report::Document document = rest();
    document.Add(report::Heading{"Assumptions"});
    document.Add(report::List{assumptions});
    return document;
  };
  return answer;
}

}  // namespace blockfit
