// A quantization config, whichever library wrote it, as one set of rules.

#ifndef BLOCKFIT_PLANNER_MODEL_SCHEME_H_
#define BLOCKFIT_PLANNER_MODEL_SCHEME_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "planner/inventory/inventory.h"
#include "planner/model/module_patterns.h"
#include "planner/model/stored_quantization.h"
#include "quant/layout/dtype.h"
#include "quant/layout/weight_format.h"

namespace blockfit {

// A weight is unquantized if `ignored` matches its module. Otherwise it takes
// the format that `targets` gives it, or else the default for its role.
struct Scheme {
  std::string method;
  std::string origin;  // The file, for errors.
  std::optional<Dtype> kv_dtype;

  ModulePatterns ignored;
  ModulePatterns targets;  // Its values index `formats`.
  std::vector<WeightFormat> formats;

  // The defaults. A plain format stands for "not quantized".
  WeightFormat block_linear;
  WeightFormat outer_linear;  // In towers and elsewhere outside the blocks.
  WeightFormat experts;
  WeightFormat router;
  WeightFormat head;
  WeightFormat embedding;

  bool skips_towers = false;  // Even those that `targets` matches.
  // The library replaces linear layers, and stacked experts are none.
  bool skips_stacked = false;
  bool skips_partial_groups = false;  // A weight whose inputs do not fill whole groups.

  // As in StoredQuantization.
  bool averaged = false;
  bool unnamed = false;
  bool kv_dtype_beside = false;
  bool act_order = false;
};

// Gives each tensor of `inventory` its format.
absl::StatusOr<StoredQuantization> ApplyScheme(const Scheme& scheme, const Inventory& inventory);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_MODEL_SCHEME_H_
