// SGLang's defaults, which it computes from the GPU and the parallelism.

#ifndef BLOCKFIT_PLANNER_PLAN_SGLANG_H_
#define BLOCKFIT_PLANNER_PLAN_SGLANG_H_

#include "planner/plan/profile.h"
#include "planner/plan/setup.h"

namespace blockfit {

// Fills in the prefill chunk, the sequence limit, the graph batch and the static fraction.
void ResolveSglangBatches(const BatchDefaults& defaults, Setup& setup);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_PLAN_SGLANG_H_
