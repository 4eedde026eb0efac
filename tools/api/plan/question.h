// The `plan` question.

#ifndef BLOCKFIT_TOOLS_API_PLAN_QUESTION_H_
#define BLOCKFIT_TOOLS_API_PLAN_QUESTION_H_

#include "absl/status/statusor.h"
#include "planner/budget/request.h"
#include "planner/model/model.h"
#include "quant/base/json.h"
#include "tools/api/environment.h"
#include "tools/api/plan/traffic.h"
#include "tools/api/question.h"

namespace blockfit {

Question PlanQuestion();

// What the question would hand to Plan, with a pasted line's flags read into it.
struct PreparedPlan {
  Model model;
  PlanRequest request;
  TrafficArguments traffic;  // As it was stated.
};
absl::StatusOr<PreparedPlan> PreparePlan(const JsonNode& request, Environment& environment);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_PLAN_QUESTION_H_
