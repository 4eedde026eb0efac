// The weights that one rank holds, as the engine's log counts them: sharded, padded, fused, and
// rounded by PyTorch's allocator.

#ifndef BLOCKFIT_PLANNER_PLAN_SHARDING_H_
#define BLOCKFIT_PLANNER_PLAN_SHARDING_H_

#include <cstdint>
#include <string>
#include <vector>

#include "planner/plan/setup.h"

namespace blockfit {

// Why the model does not split over `tp` ranks; empty if it does.
std::string ShardingObstacle(const Setup& setup, int64_t tp);

// Every `tp` without an obstacle, ascending.
std::vector<int64_t> ShardableSizes(const Setup& setup);

// What each of `ranks` holds of `extent`, where `grouped` of it belongs to `groups` that are never
// split: with more ranks than groups, they are replicated.
int64_t ShardExtent(int64_t extent, int64_t grouped, int64_t groups, int64_t ranks);

// Requires that ShardingObstacle finds none.
class RankWeights {
 public:
  explicit RankWeights(const Setup& setup);

  // Of the pipeline stage with blocks [first, end).
  int64_t Bytes(int64_t first, int64_t end) const;
  // Of the token embedding alone.
  int64_t embedding_bytes() const { return embedding_; }

 private:
  std::vector<int64_t> blocks_before_;  // Running sums, from 0.
  int64_t every_stage_ = 0;
  int64_t first_stage_ = 0;
  int64_t last_stage_ = 0;
  int64_t tied_copy_ = 0;  // Of a tied head, on a last stage that is not the first.
  int64_t embedding_ = 0;
};

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_PLAN_SHARDING_H_
