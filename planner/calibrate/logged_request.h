// Turns the settings in a log into the request that plans the same run.

#ifndef BLOCKFIT_PLANNER_CALIBRATE_LOGGED_REQUEST_H_
#define BLOCKFIT_PLANNER_CALIBRATE_LOGGED_REQUEST_H_

#include "absl/status/statusor.h"
#include "planner/calibrate/startup_log.h"
#include "planner/model/model.h"
#include "planner/plan/request.h"

namespace blockfit {

// `request` fills in what the log does not say, and must not contradict it.
absl::StatusOr<PlanRequest> LoggedRequest(const Model& model, const StartupLog& log,
                                          PlanRequest request);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_CALIBRATE_LOGGED_REQUEST_H_
