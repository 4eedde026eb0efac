// Checks a request, and resolves what all engines resolve alike.

#ifndef BLOCKFIT_PLANNER_PLAN_SETUP_H_
#define BLOCKFIT_PLANNER_PLAN_SETUP_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "planner/engine/setup.h"
#include "planner/model/model.h"
#include "planner/plan/request.h"

namespace blockfit {

absl::StatusOr<Setup> ResolveSetup(const Model& model, const PlanRequest& request);

// The blocks that the engine's even split gives one of so many stages.
int64_t EvenShare(const Setup& setup, int64_t stages, int64_t stage);

// The blocks of each pipeline stage: the request's, or the engine's even split.
absl::StatusOr<std::vector<int64_t>> ResolvePartition(const Setup& setup);

// What a reader must know of the config, the engine's version and the GPUs' figures.
std::vector<std::string> SetupAssumptions(const Setup& setup);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_PLAN_SETUP_H_
