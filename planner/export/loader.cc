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
#include "configs/loaders/loader_files.h"
#include "planner/inventory/inventory.h"
#include "quant/base/errors.h"
#include "quant/base/json.h"
#include "quant/base/status_macros.h"
#include "quant/base/text.h"

namespace blockfit {
namespace {

absl::StatusOr<JsonNode> FindEntry(const JsonNode& file, std::string_view model_type) {
  ASSIGN_OR_RETURN(const std::vector<JsonNode> entries, file["entries"].Items());
  for (const JsonNode& entry : entries) {
    RETURN_IF_ERROR(entry.CheckKeys({"model_types", "rename", "auto_class", "cannot_quantize",
                                     "cannot_offload", "cannot_rebuild"}));
    const JsonNode types = entry["model_types"];
    for (size_t i = 0; i < types.size(); ++i) {
      if (types[i].String().value_or("") == model_type) return entry;
    }
  }
  return Error(absl::StatusCode::kUnimplemented,
               "how transformers lays out a '{}' model in memory is not known, so nothing can be "
               "prepared for it; configs/loaders/transformers.json lists those that are",
               Abbreviate(model_type));
}

absl::Status Obstacle(std::string_view what, std::string_view model_type, std::string_view reason) {
  if (reason.empty()) return absl::OkStatus();
  return Error(absl::StatusCode::kUnimplemented, "{} a {} model: {}", what, model_type, reason);
}

}  // namespace

absl::StatusOr<Loader> Loader::For(const Inventory& inventory) {
  ASSIGN_OR_RETURN(const JsonDocument file,
                   JsonDocument::Parse(LoaderFiles().front().text, "transformers.json"));
  ASSIGN_OR_RETURN(const JsonNode entry, FindEntry(file.root(), inventory.model_type));
  Loader loader;
  loader.model_type_ = inventory.model_type;
  ASSIGN_OR_RETURN(loader.auto_class_, entry["auto_class"].StringOr("AutoModelForCausalLM"));
  ASSIGN_OR_RETURN(loader.cannot_quantize_, entry["cannot_quantize"].StringOr(""));
  ASSIGN_OR_RETURN(loader.cannot_offload_, entry["cannot_offload"].StringOr(""));
  ASSIGN_OR_RETURN(loader.cannot_rebuild_, entry["cannot_rebuild"].StringOr(""));
  const JsonNode renames = entry["rename"];
  for (size_t i = 0; i < renames.size(); ++i) {
    auto& [from, to] = loader.renames_.emplace_back();
    ASSIGN_OR_RETURN(from, renames[i][size_t{0}].String());
    ASSIGN_OR_RETURN(to, renames[i][size_t{1}].String());
  }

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
  for (const auto& [from, to] : renames_) {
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
  return Obstacle("bitsandbytes cannot run", model_type_, cannot_quantize_);
}

absl::Status Loader::CheckSpillable() const {
  return Obstacle("accelerate cannot spill", model_type_, cannot_offload_);
}

absl::Status Loader::CheckFolderWritable() const {
  RETURN_IF_ERROR(CheckSpillable());
  return Obstacle("no offload folder can be written for", model_type_, cannot_rebuild_);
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
