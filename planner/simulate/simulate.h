// Replays a workload step by step, on a plan's pages and the speed model.

#ifndef BLOCKFIT_PLANNER_SIMULATE_SIMULATE_H_
#define BLOCKFIT_PLANNER_SIMULATE_SIMULATE_H_

#include <cstdint>
#include <functional>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "planner/plan/request.h"
#include "planner/plan/result.h"
#include "planner/simulate/tallies.h"
#include "planner/workload/trace.h"
#include "planner/workload/traffic.h"

namespace blockfit {

// Passes each request to its argument, in the order of arrival, and stops at an error.
using RequestSource = std::function<absl::Status(absl::FunctionRef<absl::Status(TracedRequest)>)>;

// So many requests with the traffic's lengths and rate. The same seed gives the same ones.
RequestSource DrawRequests(Traffic traffic, int64_t context, int64_t requests, uint64_t seed);

// Requests go to the replicas in turn. If the traffic has no rate, they are sent by the request's
// users, and their own arrivals are ignored. `plan` answers `request`, which has traffic.
absl::StatusOr<Simulation> Simulate(const PlanResult& plan, const PlanRequest& request,
                                    const RequestSource& source);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_SIMULATE_SIMULATE_H_
