// Vision and audio encoders with their projectors. Like families they are data, in configs/towers,
// over a few parts; docs/towers.md describes the format.

#ifndef BLOCKFIT_PLANNER_TOWERS_TOWERS_H_
#define BLOCKFIT_PLANNER_TOWERS_TOWERS_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "planner/inventory/defaulted.h"
#include "planner/inventory/inventory.h"
#include "quant/base/json.h"

namespace blockfit {

// `entries` is a family's "towers", if it has any: a list of built-in towers' names and of towers
// written in place. `config` is the root of config.json.
absl::StatusOr<std::vector<TowerInventory>> BuildTowers(const JsonNode& entries,
                                                        const JsonNode& config,
                                                        int64_t text_hidden_size,
                                                        Defaulted& defaulted);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_TOWERS_TOWERS_H_
