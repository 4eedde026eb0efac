// Reads a fleet file (docs/scheduling.md).

#ifndef BLOCKFIT_TOOLS_API_PLACE_FLEET_FILE_H_
#define BLOCKFIT_TOOLS_API_PLACE_FLEET_FILE_H_

#include "absl/status/statusor.h"
#include "planner/fleet/fleet.h"
#include "planner/plan/request.h"
#include "quant/base/json.h"
#include "tools/api/environment.h"
#include "tools/api/plan/gpu_source.h"

namespace blockfit {

// Loads the file's models through `environment`. Each one's workload starts from `defaults`.
absl::StatusOr<FleetRequest> ReadFleet(const JsonNode& file, const GpuSource& source,
                                       const PlanRequest& defaults, Environment& environment);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_PLACE_FLEET_FILE_H_
