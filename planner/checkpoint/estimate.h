// An inventory for a model that no family describes, so that it can still be planned.

#ifndef BLOCKFIT_PLANNER_CHECKPOINT_ESTIMATE_H_
#define BLOCKFIT_PLANNER_CHECKPOINT_ESTIMATE_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "planner/inventory/inventory.h"
#include "quant/base/json.h"
#include "quant/file/checkpoint.h"

namespace blockfit {

// What is known beside the headers. Any of it may be missing.
struct EstimateHints {
  JsonNode config;
  // Where only the stored layout is unknown, this has the exact cache and widths.
  const Inventory* known = nullptr;
  std::optional<bool> tied;
  std::optional<int64_t> kv_bytes_per_token;  // Of all layers, in 16 bits.
};

// The tensors are the checkpoint's own, so their bytes are exact. Their roles and the way that they
// split over GPUs are guessed from names and shapes, and the cache from the keys that most configs
// share. The inventory's notes say so.
absl::StatusOr<Inventory> EstimateInventory(const Checkpoint& checkpoint,
                                            const EstimateHints& hints);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_CHECKPOINT_ESTIMATE_H_
