// The options of `plan`. Questions that build on it share those that do not pick the hardware.

#ifndef BLOCKFIT_TOOLS_API_PLAN_OPTIONS_H_
#define BLOCKFIT_TOOLS_API_PLAN_OPTIONS_H_

#include <cstdint>

#include "planner/plan/request.h"
#include "tools/api/option.h"
#include "tools/api/plan/gpu_source.h"

namespace blockfit {

// What `--context auto` reads as, which only `plan` resolves. As in vLLM, it may be typed as -1.
inline constexpr int64_t kLongestContextThatFits = -1;

// The engine, the workload, the precision and the engine's settings.
Options<PlanRequest> WorkloadOptions();

// --gpus, --tp, --pp and the rest of how a model is split.
Options<PlanRequest> ParallelismOptions();

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_PLAN_OPTIONS_H_
