// How far a model's positions reach, and the rotary tables that an engine builds for them. The
// rules are those of vLLM's `_get_and_verify_max_len` and `get_rope`.

#ifndef BLOCKFIT_PLANNER_SPEC_POSITIONS_H_
#define BLOCKFIT_PLANNER_SPEC_POSITIONS_H_

#include <cstdint>
#include <optional>

#include "planner/inventory/inventory.h"
#include "planner/recipe/scope.h"
#include "planner/spec/layer_types.h"

namespace blockfit {

std::optional<int64_t> ReadMaxContext(recipe::Scope& scope);

struct LayerRotary {
  RotaryTable table;
  bool local = false;  // A table with other frequencies than that of the global layers.

  bool operator==(const LayerRotary&) const = default;
};

std::optional<LayerRotary> ReadRotary(LayerType type, const AttentionGeometry& attention,
                                      recipe::Scope& scope);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_SPEC_POSITIONS_H_
