// Gives the replicas on each node ports of their own.

#ifndef BLOCKFIT_PLANNER_FLEET_PORTS_H_
#define BLOCKFIT_PLANNER_FLEET_PORTS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "planner/fleet/fleet.h"
#include "planner/plan/result.h"

namespace blockfit {

// A replica wants its model's `--port`, or else 8000 plus the number of its first GPU. Where
// several want one port, a model's own choice wins, then the lower GPU, and the others take the
// next free.
absl::Status AssignPorts(const FleetRequest& request, FleetResult& fleet);

// Makes `launch` serve on `port`.
void SetPort(int64_t port, LaunchCommand& launch);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_FLEET_PORTS_H_
