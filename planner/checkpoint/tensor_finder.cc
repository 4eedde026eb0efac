#include "planner/checkpoint/tensor_finder.h"

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "planner/inventory/inventory.h"
#include "quant/file/checkpoint.h"

namespace blockfit {
namespace {

// transformers' `base_model_prefix` values, and the attribute that holds a text model.
bool IsWrapper(std::string_view part) {
  return part == "model" || part == "transformer" || part == "language_model" ||
         part == "backbone" || part == "gpt_neox" || part.ends_with("bert") || part == "roberta" ||
         part == "mpnet" || part == "electra" || part == "new";
}

// One projection of "experts.gate_up_proj" or "experts.down_proj", stored an expert at a time.
TensorSpec Unstacked(const TensorSpec& stacked, std::string_view projection) {
  const std::string_view experts =
      std::string_view(stacked.name).substr(0, stacked.name.rfind('.'));
  return {.name = absl::StrCat(experts, ".", kCopyPlaceholder, ".", projection, ".weight"),
          .role = stacked.role,
          .kind = stacked.kind,
          .shape = {stacked.outputs() / stacked.fused_parts, stacked.inputs()},
          .count = stacked.count};
}

}  // namespace

std::string StoredName(std::string_view prefix, const TensorSpec& tensor, int64_t copy) {
  const std::string_view name = tensor.name;
  const size_t place = name.find(kCopyPlaceholder);
  if (place == std::string_view::npos) return absl::StrCat(prefix, name);
  return absl::StrCat(prefix, name.substr(0, place), copy,
                      name.substr(place + kCopyPlaceholder.size()));
}

void ForEachSpec(const Inventory& inventory, SpecVisitor visit) {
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
    numbered_experts_ = numbered_experts_ || absl::StrContains(tensor.name, ".experts.0.");
  }
}

const StoredTensor* TensorFinder::Find(std::string_view name) const {
  const auto found = by_bare_name_.find(BareName(name));
  if (found != by_bare_name_.end()) return found->second;
  // The first BERT checkpoints have TensorFlow's names for a norm's two tensors.
  if (name.ends_with("LayerNorm.weight") || name.ends_with("LayerNorm.bias")) {
    return Find(
        absl::StrReplaceAll(name, {{"Norm.weight", "Norm.gamma"}, {"Norm.bias", "Norm.beta"}}));
  }
  // transformers 5 saves CLIP and SigLIP towers without this wrapper.
  constexpr std::string_view kTowerWrapper = ".vision_model.";
  if (!absl::StrContains(name, kTowerWrapper)) return nullptr;
  return Find(absl::StrReplaceAll(name, {{kTowerWrapper, "."}}));
}

const StoredTensor* TensorFinder::FindCopy(const Inventory& inventory, std::string_view prefix,
                                           const TensorSpec& tensor, int64_t copy) const {
  const StoredTensor* stored = Find(StoredName(prefix, tensor, copy));
  const bool tied = inventory.tied_head && tensor.role == TensorRole::kEmbedding &&
                    tensor.shape == inventory.tied_head->shape;
  return stored == nullptr && tied ? Find(inventory.tied_head->name) : stored;
}

void TensorFinder::ForEachStoredSpec(const Inventory& inventory, SpecVisitor visit) const {
  ForEachSpec(inventory, [&](const std::string& prefix, const TensorSpec& spec) {
    if (!numbered_experts_ || !spec.stacked || spec.kind != TensorKind::kLinear) {
      visit(prefix, spec);
    } else if (spec.fused_parts == 1) {
      visit(prefix, Unstacked(spec, "down_proj"));
    } else {
      visit(prefix, Unstacked(spec, "gate_proj"));
      visit(prefix, Unstacked(spec, "up_proj"));
    }
  });
}

}  // namespace blockfit
