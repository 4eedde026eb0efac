// The ways to split one replica over GPUs. Suggestions, search and fleets all choose among these.

#ifndef BLOCKFIT_PLANNER_PLAN_LAYOUTS_H_
#define BLOCKFIT_PLANNER_PLAN_LAYOUTS_H_

#include <cstdint>
#include <vector>

#include "planner/model/model.h"
#include "planner/plan/request.h"
#include "quant/base/limits.h"

namespace blockfit {

// `pp` pipeline stages of `tp` GPUs each.
struct ParallelLayout {
  int64_t gpus() const { return tp * pp; }

  // Makes `request` one for this many replicas of the layout.
  void ApplyTo(PlanRequest& request, int64_t replicas = 1) const;

  int64_t tp = 1;
  int64_t pp = 1;
};

// Each tensor-parallel size that the model allows, up to `widest`, with each pipeline of up to
// `most_gpus` GPUs; ordered by `tp`, then `pp`. Where `request` sets its own `tp` or `pp`, that is
// the only one, whatever the bounds.
std::vector<ParallelLayout> ParallelLayouts(const Model& model, const PlanRequest& request,
                                            int64_t widest = kMaxGpus,
                                            int64_t most_gpus = kMaxGpus);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_PLAN_LAYOUTS_H_
