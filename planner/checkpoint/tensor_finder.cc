#include "planner/checkpoint/tensor_finder.h"

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "planner/inventory/inventory.h"
#include "quant/file/checkpoint.h"

namespace blockfit {
namespace {

// transformers' `base_model_prefix` values, and the attribute that holds a text model.
bool IsWrapper(std::string_view part) {
  return part == "model" || part == "transformer" || part == "language_model" ||
         part == "backbone" || part == "gpt_neox" || part == "bert" || part == "roberta";
}

}  // namespace

std::string StoredName(std::string_view prefix, const TensorSpec& tensor, int64_t copy) {
  const std::string_view name = tensor.name;
  const size_t place = name.find(kCopyPlaceholder);
  if (place == std::string_view::npos) return absl::StrCat(prefix, name);
  return absl::StrCat(prefix, name.substr(0, place), copy,
                      name.substr(place + kCopyPlaceholder.size()));
}

void ForEachSpec(const Inventory& inventory,
                 absl::FunctionRef<void(const std::string& prefix, const TensorSpec&)> visit) {
  for (const TensorSpec& spec : inventory.before_blocks) visit("", spec);
  for (int index = 0; index < inventory.num_blocks(); ++index) {
    const std::string prefix = inventory.BlockPrefix(index);
    for (const TensorSpec& spec : inventory.block(index).tensors) visit(prefix, spec);
  }
  for (const TensorSpec& spec : inventory.after_blocks) visit("", spec);
  for (const TowerInventory& tower : inventory.towers) {
    for (const TensorSpec& spec : tower.tensors) visit("", spec);
  }
}

std::string_view BareName(std::string_view name) {
  for (size_t dot = name.find('.'); dot != std::string_view::npos && IsWrapper(name.substr(0, dot));
       dot = name.find('.')) {
    name.remove_prefix(dot + 1);
  }
  return name;
}

TensorFinder::TensorFinder(const Checkpoint& checkpoint) {
  by_bare_name_.reserve(checkpoint.tensors.size());
  for (const StoredTensor& tensor : checkpoint.tensors) {
    by_bare_name_.emplace(BareName(tensor.name), &tensor);
  }
}

const StoredTensor* TensorFinder::Find(std::string_view name) const {
  const auto found = by_bare_name_.find(BareName(name));
  return found == by_bare_name_.end() ? nullptr : found->second;
}

const StoredTensor* TensorFinder::FindCopy(const Inventory& inventory, std::string_view prefix,
                                           const TensorSpec& tensor, int64_t copy) const {
  const StoredTensor* stored = Find(StoredName(prefix, tensor, copy));
  const bool tied = inventory.tied_head && tensor.role == TensorRole::kEmbedding &&
                    tensor.shape == inventory.tied_head->shape;
  return stored == nullptr && tied ? Find(inventory.tied_head->name) : stored;
}

}  // namespace blockfit
