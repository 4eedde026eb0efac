// Finds an inventory's tensors in a checkpoint.

#ifndef BLOCKFIT_PLANNER_CHECKPOINT_TENSOR_FINDER_H_
#define BLOCKFIT_PLANNER_CHECKPOINT_TENSOR_FINDER_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "planner/inventory/inventory.h"
#include "quant/file/checkpoint.h"

namespace blockfit {

// The complete name of one copy of a tensor. `prefix` is
// Inventory::BlockPrefix, or empty outside the blocks.
std::string StoredName(std::string_view prefix, const TensorSpec& tensor, int64_t copy = 0);

using SpecVisitor = absl::FunctionRef<void(const std::string& prefix, const TensorSpec&)>;

// Calls `visit` with each tensor that a loader holds, and its prefix, in the order of the model.
void ForEachSpec(const Inventory& inventory, SpecVisitor visit);

// Checkpoints differ in what they put before a name: gpt2's has "h.0." where
// others have "transformer.h.0.", and multimodal ones order "model" and
// "language_model" either way. The finder looks past those wrappers.
class TensorFinder {
 public:
  // `checkpoint` must outlive the finder.
  explicit TensorFinder(const Checkpoint& checkpoint);

  // Null if there is no such tensor.
  [[nodiscard]] const StoredTensor* Find(std::string_view name) const;

  // One copy of a tensor of `inventory`, or null. A tied embedding is also found under the head's
  // name, which is the one that safetensors' own save_model keeps.
  [[nodiscard]] const StoredTensor* FindCopy(const Inventory& inventory, std::string_view prefix,
                                             const TensorSpec& tensor, int64_t copy) const;

  // ForEachSpec, in this checkpoint's layout: where a family is published with its experts stacked,
  // quantizers and transformers' save_pretrained may still store them one by one.
  void ForEachStoredSpec(const Inventory& inventory, SpecVisitor visit) const;

 private:
  absl::flat_hash_map<std::string_view, const StoredTensor*> by_bare_name_;
  bool numbered_experts_ = false;
};

// `name` without the wrappers.
std::string_view BareName(std::string_view name);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_CHECKPOINT_TENSOR_FINDER_H_
