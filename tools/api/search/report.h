// The parts of a report that `search` and `place` share.

#ifndef BLOCKFIT_TOOLS_API_SEARCH_REPORT_H_
#define BLOCKFIT_TOOLS_API_SEARCH_REPORT_H_

#include <string>
#include <vector>

#include "planner/model/model.h"
#include "planner/plan/request.h"
#include "tools/api/question.h"
#include "tools/report/document.h"

namespace blockfit {

// Users against context, for several set-ups in one chart. It shows only the first few curves.
void AddCurve(std::string label, const Model& model, const PlanRequest& request,
              report::Chart& chart);
void AddCurves(report::Chart chart, report::Document& document);

// The main dimensions that a model's config left out, for answers that hold no plan to name them.
std::vector<std::string> ModelNotes(const Model& model);
// Adds any `assumptions` to the answer's JSON and report.
Answer WithAssumptions(const std::vector<std::string>& assumptions, Answer answer);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_SEARCH_REPORT_H_
