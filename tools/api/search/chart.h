// Users against context, for several set-ups in one chart.

#ifndef BLOCKFIT_TOOLS_API_SEARCH_CHART_H_
#define BLOCKFIT_TOOLS_API_SEARCH_CHART_H_

#include <optional>
#include <string>

#include "planner/model/model.h"
#include "planner/plan/request.h"
#include "tools/report/document.h"

namespace blockfit {

class CapacityComparison {
 public:
  // Past the first few, which is all that a chart can show, this does nothing.
  void Add(std::string label, const Model& model, const PlanRequest& request);

  void AddTo(report::Document& document, std::optional<report::Chart::Point> marker = {}) &&;

 private:
  report::Chart chart_{.x_label = "Context", .y_label = "Users"};
};

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_SEARCH_CHART_H_
