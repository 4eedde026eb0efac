// Which kind of mixer, feed-forward and indexer each layer has, by a family's rules.

#ifndef BLOCKFIT_PLANNER_SPEC_SCHEDULE_H_
#define BLOCKFIT_PLANNER_SPEC_SCHEDULE_H_

#include <vector>

#include "planner/recipe/scope.h"
#include "planner/spec/layer_types.h"

namespace blockfit {

struct ScheduledLayer {
  LayerType type = LayerType::kFull;
  MlpType mlp = MlpType::kDense;
  IndexerType indexer = IndexerType::kOwn;
};

// One item for each layer.
std::vector<ScheduledLayer> ReadSchedule(recipe::Scope& scope);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_SPEC_SCHEDULE_H_
