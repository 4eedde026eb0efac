// How far a model's positions reach, and the rotary tables that an engine builds for them. The
// rules are those of vLLM's `_get_and_verify_max_len` and `get_rope`. Errors go to `settings`.

#ifndef BLOCKFIT_PLANNER_SPEC_POSITIONS_H_
#define BLOCKFIT_PLANNER_SPEC_POSITIONS_H_

#include <cstdint>
#include <optional>

#include "planner/inventory/inventory.h"
#include "planner/spec/layer_spec.h"
#include "planner/spec/schedule.h"
#include "planner/spec/settings.h"

namespace blockfit {

std::optional<int64_t> ReadMaxContext(Settings& settings);

struct LayerRotary {
  RotaryTable table;
  bool local = false;  // A table with other frequencies than that of the global layers.

  bool operator==(const LayerRotary&) const = default;
};

std::optional<LayerRotary> ReadRotary(LayerType type, const LayerSpec& layer, Settings& settings);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_SPEC_POSITIONS_H_
