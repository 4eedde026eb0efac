#include "tools/api/search/chart.h"

#include <cstddef>
#include <utility>

#include "planner/plan/plan.h"

namespace blockfit {

void CapacityComparison::Add(std::string label, const Model& model, const PlanRequest& request) {
  constexpr size_t kMostSeries = 4;
  if (chart_.series.size() == kMostSeries) return;
  const auto curve = CapacityCurve(model, request);
  if (!curve.ok()) return;
  report::Chart::Series& series = chart_.series.emplace_back(std::move(label));
  for (const CapacityPoint& point : *curve) series.points.push_back({point.context, point.users});
}

void CapacityComparison::AddTo(report::Document& document,
                               std::optional<report::Chart::Point> marker) && {
  if (chart_.series.empty()) return;
  chart_.marker = marker;
  document.Add(report::Heading{"Users against context"});
  document.Add(std::move(chart_));
}

}  // namespace blockfit
