// A Petals server, which takes as many blocks as its own flat budget allows.

#ifndef BLOCKFIT_PLANNER_PLAN_PETALS_H_
#define BLOCKFIT_PLANNER_PLAN_PETALS_H_

#include "absl/status/statusor.h"
#include "planner/plan/result.h"
#include "planner/plan/setup.h"

namespace blockfit {

absl::StatusOr<PlanResult> PlanPetalsServer(const Setup& setup);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_PLAN_PETALS_H_
