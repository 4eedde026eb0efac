// Splits for an engine that gives every stage the least pool of any. That ties the stages together,
// so no stage can be scored alone. A partition's cards are positions in `cards`.

#ifndef BLOCKFIT_PLANNER_PLACE_SHARED_POOL_H_
#define BLOCKFIT_PLANNER_PLACE_SHARED_POOL_H_

#include <cstdint>
#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "planner/hardware/gpu.h"
#include "planner/place/partition.h"
#include "planner/plan/stage_costs.h"

namespace blockfit {

// The split with room for the most requests. Adds its work to `steps`, and fails past their limit.
absl::StatusOr<Partition> RoomiestSharingPool(const StageCosts& costs, std::span<const Gpu> cards,
                                              Partitioner partitioner, int64_t& steps);

struct FittingSplit {
  std::optional<Partition> partition;
  bool complete = true;  // False if the search stopped at its limit.
};

// The roomiest split that fits, found by a bounded search that starts from `near`. With `reorder`,
// the stages after the first may change places.
FittingSplit FittingSharingPool(const StageCosts& costs, std::span<const Gpu> cards,
                                const Partition& near, bool reorder);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_PLACE_SHARED_POOL_H_
