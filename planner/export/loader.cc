#include "planner/export/loader.h"

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "planner/inventory/inventory.h"
#include "quant/base/errors.h"
#include "quant/base/status_macros.h"
#include "quant/base/text.h"

namespace blockfit {
namespace {

absl::Status Obstacle(std::string_view what, std::string_view model_type, std::string_view reason) {
  if (reason.empty()) return absl::OkStatus();
  return Error(absl::StatusCode::kUnimplemented, "{} a {} model: {}", what, model_type, reason);
}

}  // namespace

absl::StatusOr<Loader> Loader::For(const Inventory& inventory) {
  if (!inventory.loader) {
    return Error(absl::StatusCode::kUnimplemented,
                 "how transformers lays out a '{}' model in memory is not known, so nothing can be "
                 "prepared for it; a family file can say so under \"loader\"",
                 Abbreviate(inventory.model_type));
  }
  Loader loader;
  loader.model_type_ = inventory.model_type;
  loader.traits_ = *inventory.loader;
  loader.block_prefix_ = loader.Rename(inventory.block_prefix);
  for (const TensorSpec& tensor : inventory.before_blocks) loader.AddOuterModule(tensor);
  for (const TowerInventory& tower : inventory.towers) {
    for (const TensorSpec& tensor : tower.tensors) loader.AddOuterModule(tensor);
  }
  for (const TensorSpec& tensor : inventory.after_blocks) loader.AddOuterModule(tensor);
  if (inventory.tied_head) loader.AddOuterModule(*inventory.tied_head);
  return loader;
}

std::string Loader::Rename(std::string stored) const {
  for (const auto& [from, to] : traits_.renames) {
    const bool anchored = from.starts_with('^');
    const std::string_view pattern = std::string_view(from).substr(anchored ? 1 : 0);
    const size_t place = stored.find(pattern);
    if (anchored ? place == 0 : place != std::string::npos)
      stored.replace(place, pattern.size(), to);
  }
  return stored;
}

std::string Loader::BlockModule(int index) const { return absl::StrCat(block_prefix_, index); }

absl::Status Loader::CheckQuantizable() const {
  return Obstacle("bitsandbytes cannot run", model_type_, traits_.cannot_quantize);
}

absl::Status Loader::CheckSpillable() const {
  return Obstacle("accelerate cannot spill", model_type_, traits_.cannot_offload);
}

absl::Status Loader::CheckFolderWritable() const {
  RETURN_IF_ERROR(CheckSpillable());
  return Obstacle("no offload folder can be written for", model_type_, traits_.cannot_rebuild);
}

// The tensor's outermost module that does not also hold the blocks.
void Loader::AddOuterModule(const TensorSpec& tensor) {
  const std::string name = Rename(tensor.name);
  const auto shared = std::ranges::mismatch(name, block_prefix_).in1 - name.begin();
  std::string module = name.substr(0, name.find('.', shared));
  if (std::ranges::find(outer_modules_, module) == outer_modules_.end()) {
    outer_modules_.push_back(std::move(module));
  }
}

}  // namespace blockfit
