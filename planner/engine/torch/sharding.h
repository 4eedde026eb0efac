// The weights that one rank holds, as the engine's log counts them: sharded, padded, fused, and
// rounded by PyTorch's allocator.

#ifndef BLOCKFIT_PLANNER_ENGINE_TORCH_SHARDING_H_
#define BLOCKFIT_PLANNER_ENGINE_TORCH_SHARDING_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "planner/engine/setup.h"
#include "planner/engine/torch/rules.h"

namespace blockfit {

// Fails, with the sizes that would work, if the model does not split over the set-up's TP.
absl::Status CheckShardable(const Setup& setup, const TorchRules& rules);

// Every `tp` without an obstacle, ascending.
std::vector<int64_t> ShardableSizes(const Setup& setup, const TorchRules& rules);

// What one rank holds of a group of tensors.
int64_t RankGroupBytes(const Setup& setup, const TorchRules& rules, const GroupFootprint& group);

// Requires that CheckShardable passes.
class RankWeights {
 public:
  RankWeights(const Setup& setup, const TorchRules& rules);

  // Of the pipeline stage with blocks [first, end).
  int64_t Bytes(int64_t first, int64_t end) const;
  // Of the LoRA slots in those blocks.
  int64_t AdapterBytes(int64_t first, int64_t end) const;
  // Of the token embedding alone.
  int64_t embedding_bytes() const { return embedding_; }

 private:
  std::vector<int64_t> blocks_before_;    // Running sums, from 0.
  std::vector<int64_t> adapters_before_;  // Likewise; empty without LoRA.
  int64_t offloaded_ = 0;
  int64_t every_stage_ = 0;
  int64_t first_stage_ = 0;
  int64_t last_stage_ = 0;
  int64_t tied_copy_ = 0;  // Of a tied head, on a last stage that is not the first.
  int64_t embedding_ = 0;
};

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_ENGINE_TORCH_SHARDING_H_
