// A text model's blocks: which kind each is, and each distinct one's tensors and cache.

#ifndef BLOCKFIT_PLANNER_SPEC_BLOCKS_H_
#define BLOCKFIT_PLANNER_SPEC_BLOCKS_H_

#include "planner/inventory/inventory.h"
#include "planner/recipe/recipe.h"
#include "planner/recipe/scope.h"

namespace blockfit {

// Sets the inventory's blocks, schedule and rotary tables, and the count and block of its
// prediction layers. `model` is the family's scope for no layer in particular, and gets the local
// name `layers`.
void AddBlocks(const recipe::Lineage& family, recipe::Scope& model, Inventory& inventory);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_SPEC_BLOCKS_H_
