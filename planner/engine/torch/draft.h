// What speculative decoding adds to the last stage of a replica.

#ifndef BLOCKFIT_PLANNER_ENGINE_TORCH_DRAFT_H_
#define BLOCKFIT_PLANNER_ENGINE_TORCH_DRAFT_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "planner/engine/paging.h"
#include "planner/engine/setup.h"
#include "planner/engine/torch/rules.h"

namespace blockfit {

struct Draft {
  int64_t weight_bytes = 0;  // On each rank.
  bool assumed = false;      // Its shape is the method's usual one, not read from a config.
  CacheChanges cache;
};

// All zero without speculation.
absl::StatusOr<Draft> SizeDraft(const Setup& setup, const TorchRules& rules);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_ENGINE_TORCH_DRAFT_H_
