// What a reader must know to trust a plan.

#ifndef BLOCKFIT_PLANNER_PLAN_ASSUMPTIONS_H_
#define BLOCKFIT_PLANNER_PLAN_ASSUMPTIONS_H_

#include <span>
#include <string>
#include <vector>

#include "planner/plan/replica.h"
#include "planner/plan/setup.h"

namespace blockfit {

// About the engine's version and the GPUs' figures. These hold for every engine.
std::vector<std::string> SetupAssumptions(const Setup& setup);

// Those, and what vLLM's or SGLang's budget adds.
std::vector<std::string> ReplicaAssumptions(const Replica& replica, std::span<const Stage> stages);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_PLAN_ASSUMPTIONS_H_
