// Runs a recipe's modules, which turns them into tensors and cache geometry.

#ifndef BLOCKFIT_PLANNER_RECIPE_WRITE_PART_H_
#define BLOCKFIT_PLANNER_RECIPE_WRITE_PART_H_

#include <string_view>

#include "planner/inventory/inventory.h"
#include "planner/recipe/scope.h"

namespace blockfit::recipe {

// Adds what the part describes to `block`, with `prefix` before each name. A part that nothing
// defines is empty. The scope's local `width` is the default width of modules.
void WritePart(std::string_view part, Scope& scope, BlockInventory& block,
               std::string_view prefix = "");

}  // namespace blockfit::recipe

#endif  // BLOCKFIT_PLANNER_RECIPE_WRITE_PART_H_
