// From a config.json to its model's tensors and cache.

#ifndef BLOCKFIT_PLANNER_SPEC_BUILD_INVENTORY_H_
#define BLOCKFIT_PLANNER_SPEC_BUILD_INVENTORY_H_

#include "absl/status/statusor.h"
#include "planner/inventory/inventory.h"
#include "planner/spec/family.h"
#include "quant/base/json.h"

namespace blockfit {

// Errors name the file, the key and the value. An unknown model type is NotFound, a switch that
// changes shapes and is not modelled is Unimplemented, and anything else is InvalidArgument.
absl::StatusOr<Inventory> BuildInventory(const JsonNode& config,
                                         const FamilyCatalog& families = {});

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_SPEC_BUILD_INVENTORY_H_
