// Shorthand for building inventories in tests.

#ifndef BLOCKFIT_TESTS_PLANNER_INVENTORY_INVENTORY_OF_H_
#define BLOCKFIT_TESTS_PLANNER_INVENTORY_INVENTORY_OF_H_

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "planner/inventory/inventory.h"
#include "planner/spec/build_inventory.h"
#include "planner/spec/family.h"
#include "quant/base/json.h"
#include "quant/base/status_macros.h"

namespace blockfit {

inline absl::StatusOr<Inventory> InventoryOfText(std::string_view text,
                                                 const FamilyCatalog& families = {}) {
  ASSIGN_OR_RETURN(const JsonDocument config, JsonDocument::Parse(text, "config.json"));
  return BuildInventory(config.root(), families);
}

// `keys` are the members of a JSON object, without its braces.
inline absl::StatusOr<Inventory> InventoryOf(std::string_view model_type,
                                             std::string_view keys = "",
                                             const FamilyCatalog& families = {}) {
  return InventoryOfText(
      absl::StrCat(R"({"model_type": ")", model_type, keys.empty() ? "\"" : "\", ", keys, "}"),
      families);
}

inline TensorSpec TensorNamed(const std::vector<TensorSpec>& tensors, std::string_view name) {
  for (const TensorSpec& tensor : tensors) {
    if (tensor.name == name) return tensor;
  }
  ADD_FAILURE() << "no tensor is named " << name;
  return {};
}

}  // namespace blockfit

#endif  // BLOCKFIT_TESTS_PLANNER_INVENTORY_INVENTORY_OF_H_
