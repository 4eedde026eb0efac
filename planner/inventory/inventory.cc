#include "planner/inventory/inventory.h"

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "planner/inventory/tensor_vocabulary.h"
#include "quant/base/names.h"

namespace blockfit {

bool Inventory::HasAnyTrait(std::span<const std::string> wanted) const {
  return std::ranges::any_of(wanted, [this](std::string_view trait) {
    return trait == "*" || std::ranges::find(traits, trait) != traits.end();
  });
}

std::string_view TensorRoleName(TensorRole role) { return NameOf(kTensorRoles, role); }

std::string_view TensorKindName(TensorKind kind) { return NameOf(kTensorKinds, kind); }

int64_t CountParameters(const std::vector<TensorSpec>& tensors) {
  int64_t total = 0;
  for (const TensorSpec& tensor : tensors) total += tensor.parameters();
  return total;
}

int64_t CountParameters(const Inventory& inventory) {
  int64_t total =
      CountParameters(inventory.before_blocks) + CountParameters(inventory.after_blocks);
  for (const TowerInventory& tower : inventory.towers) total += CountParameters(tower.tensors);
  for (int i = 0; i < inventory.num_blocks(); ++i)
    total += CountParameters(inventory.block(i).tensors);
  return total;
}

bool HasExperts(const Inventory& inventory) {
  return std::ranges::any_of(inventory.distinct_blocks, [](const BlockInventory& block) {
    return block.feed_forward.experts > 0;
  });
}

}  // namespace blockfit
