// The smallest changes that make a set-up fit.

#ifndef BLOCKFIT_PLANNER_PLAN_SUGGEST_H_
#define BLOCKFIT_PLANNER_PLAN_SUGGEST_H_

#include <vector>

#include "planner/model/model.h"
#include "planner/plan/request.h"
#include "planner/plan/result.h"

namespace blockfit {

// `result` is the plan of `request`. Each change is planned again and kept only if that fits.
// Those that leave the model's outputs alone come first, unless they take over twice the GPUs.
std::vector<Suggestion> Suggest(const Model& model, const PlanRequest& request,
                                const PlanResult& result);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_PLAN_SUGGEST_H_
