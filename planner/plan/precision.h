// Which dtype, weight format and cache format an engine ends up with on given GPUs.

#ifndef BLOCKFIT_PLANNER_PLAN_PRECISION_H_
#define BLOCKFIT_PLANNER_PLAN_PRECISION_H_

#include "absl/status/status.h"
#include "planner/plan/setup.h"

namespace blockfit {

// Fills in the footprint, and the settings' `dtype`, `quant` and `kv_dtype`. Fails for what the
// engine cannot run on the GPUs.
absl::Status ResolvePrecision(Setup& setup);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_PLAN_PRECISION_H_
