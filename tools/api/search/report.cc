#include "tools/api/search/report.h"

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "planner/plan/plan.h"
#include "tools/api/question.h"

namespace blockfit {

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
