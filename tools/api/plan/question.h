// The `plan` question.

#ifndef BLOCKFIT_TOOLS_API_PLAN_QUESTION_H_
#define BLOCKFIT_TOOLS_API_PLAN_QUESTION_H_

#include <string>

#include "absl/status/statusor.h"
#include "planner/budget/request.h"
#include "planner/budget/result.h"
#include "planner/model/model.h"
#include "quant/base/json.h"
#include "tools/api/environment.h"
#include "tools/api/plan/traffic.h"
#include "tools/api/question.h"

namespace blockfit {

Question PlanQuestion();

// What the question would hand to Plan, with a pasted line's flags read into it.
struct PreparedPlan {
  // Why `--check` fails under any load: the engine may not start, or the plan is only an estimate.
  // Empty if neither holds.
  std::string Doubt(const PlanResult& plan) const;

  Model model;
  PlanRequest request;
  TrafficArguments traffic;  // As it was stated.
  bool allow_estimate = false;
};
absl::StatusOr<PreparedPlan> PreparePlan(const JsonNode& request, Environment& environment);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_PLAN_QUESTION_H_
