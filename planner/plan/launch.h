// The command that starts an engine as planned.

#ifndef BLOCKFIT_PLANNER_PLAN_LAUNCH_H_
#define BLOCKFIT_PLANNER_PLAN_LAUNCH_H_

#include <cstdint>

#include "planner/plan/result.h"
#include "planner/plan/setup.h"

namespace blockfit {

// For vLLM and SGLang. It spells out each default that the plan rests on.
LaunchCommand ServeCommand(const Setup& setup);

LaunchCommand PetalsCommand(const Setup& setup, int64_t blocks, int64_t cache_tokens);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_PLAN_LAUNCH_H_
