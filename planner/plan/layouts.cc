#include "planner/plan/layouts.h"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "planner/plan/plan.h"

namespace blockfit {

void ParallelLayout::ApplyTo(PlanRequest& request, int64_t replicas) const {
  request.tp = tp;
  request.pp = pp;
  request.gpus = replicas * gpus();
}

std::vector<ParallelLayout> ParallelLayouts(const Model& model, const PlanRequest& request,
                                            int64_t widest, int64_t most_gpus) {
  const auto inventory = model.inventory();
  const int64_t blocks = inventory.ok() ? (*inventory)->num_blocks() : 0;
  std::vector<ParallelLayout> layouts;
  for (const int64_t tp :
       request.tp ? std::vector{*request.tp} : ValidTensorParallelSizes(model, request)) {
    if (!request.tp && tp > widest) break;
    const int64_t longest = request.pp ? std::min(*request.pp, kMaxGpus)
                                       : std::min(blocks, most_gpus / std::max<int64_t>(tp, 1));
    for (int64_t pp = request.pp.value_or(1); pp <= longest; ++pp) layouts.push_back({tp, pp});
  }
  return layouts;
}

}  // namespace blockfit
