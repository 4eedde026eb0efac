// Families: JSON entries that say how a model type's config selects and sizes parts.
// docs/adding-a-family.md describes the format.

#ifndef BLOCKFIT_PLANNER_SPEC_FAMILY_H_
#define BLOCKFIT_PLANNER_SPEC_FAMILY_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "planner/inventory/inventory.h"
#include "quant/base/json.h"

namespace blockfit {

// A family's entry, after those of its ancestors. Later entries override earlier ones.
struct Family {
  std::vector<JsonDocument> entries;

  // The last entry's value for `key` that is present, if any is.
  JsonNode Inherited(std::string_view key) const;

  // Sets the inventory's traits and loader.
  absl::Status ReadTraits(Inventory& inventory) const;

  // The entries of the built-in family that this one replaces. Engines know a model by its type, so
  // its traits start from these.
  std::vector<JsonDocument> replaced;
};

// The built-in families, which are parsed only when asked for, and a user's own.
class FamilyCatalog {
 public:
  // Checks and adds a family file. Its parent must be known already. It takes the place of any
  // family of the same model type, which may be its parent.
  absl::Status Add(const JsonDocument& file);

  // The family that a config's `model_type` names; NotFound if there is none.
  absl::StatusOr<Family> Find(const JsonNode& model_type) const;

  // Sorted.
  std::vector<std::string_view> ModelTypes() const;

 private:
  struct Added {
    std::string model_type;
    Family family;
  };

  absl::StatusOr<Family> FindParent(const JsonNode& name) const;

  std::vector<Added> added_;
};

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_SPEC_FAMILY_H_
