// What a request's traffic asks of memory.

#ifndef BLOCKFIT_PLANNER_PLAN_PLANNED_TRAFFIC_H_
#define BLOCKFIT_PLANNER_PLAN_PLANNED_TRAFFIC_H_

#include "absl/status/statusor.h"
#include "planner/model/model.h"
#include "planner/plan/request.h"

namespace blockfit {

// Fills in `context` and `lengths` from the traffic, where they are not set, and cuts the traffic's
// tails to the context. Plan() does this itself; doing it first spares many plans the work.
absl::StatusOr<PlanRequest> WithTrafficLengths(const Model& model, PlanRequest request);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_PLAN_PLANNED_TRAFFIC_H_
