// The parts that towers are made of: attention, MLPs, norms and single tensors.

#ifndef BLOCKFIT_PLANNER_TOWERS_MODULES_H_
#define BLOCKFIT_PLANNER_TOWERS_MODULES_H_

#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "planner/inventory/inventory.h"
#include "planner/towers/dimensions.h"
#include "quant/base/json.h"

namespace blockfit {

// Appends the tensors of a list of modules, if it is present. `prefix` is empty or ends with a dot.
absl::Status AddModules(const JsonNode& modules, std::string_view prefix, Dimensions& dimensions,
                        std::vector<TensorSpec>& tensors);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_TOWERS_MODULES_H_
