#include "planner/model/scheme.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "planner/inventory/inventory.h"
#include "planner/model/module_patterns.h"
#include "planner/model/stored_quantization.h"
#include "quant/base/status_macros.h"
#include "quant/layout/weight_format.h"

namespace blockfit {
namespace {

enum class Place : uint8_t { kBlock, kOuter, kTower };

// The libraries skip a weight that is too narrow to fill a 32-bit word along the axis that they
// pack, such as a shared expert's gate with its one output.
bool CanHold(const WeightFormat& format, const TensorSpec& tensor) {
  switch (format.layout) {
    case Layout::kAwq:
    case Layout::kGptq:
      return tensor.outputs() * format.bits >= 32;
    case Layout::kAwqGemv:
    case Layout::kAwqGemvFast:
      return tensor.inputs() * format.bits >= 32;
    case Layout::kTrellis:
      return tensor.outputs() >= 128;
    default:
      return true;
  }
}

// The name of a module's copy. Stacked experts are named as the libraries name
// them after taking them apart.
std::string ModuleName(std::string_view prefix, const TensorSpec& tensor, int64_t copy) {
  const std::string_view name = absl::StripSuffix(tensor.name, ".weight");
  if (tensor.count == 1 && !absl::StrContains(name, kCopyPlaceholder)) {
    return absl::StrCat(prefix, name);
  }
  const std::string number = absl::StrCat(copy);
  if (!tensor.stacked) {
    return absl::StrCat(prefix, absl::StrReplaceAll(name, {{kCopyPlaceholder, number}}));
  }
  const size_t leaf = name.rfind('.') + 1;
  return absl::StrCat(prefix, name.substr(0, leaf), number, ".",
                      name.substr(leaf) == "gate_up_proj" ? "gate_proj" : name.substr(leaf));
}

class Resolver {
 public:
  explicit Resolver(const Scheme& scheme) : scheme_(scheme) {}

  // Without patterns, equal blocks get equal formats.
  bool reads_names() const { return !scheme_.ignored.empty() || !scheme_.targets.empty(); }

  absl::StatusOr<StoredWeights> Resolve(const std::vector<TensorSpec>& tensors,
                                        std::string_view prefix, Place place) {
    StoredWeights weights;
    if (place == Place::kTower && scheme_.skips_towers) return weights;
    for (size_t index = 0; index < tensors.size(); ++index) {
      const TensorSpec& tensor = tensors[index];
      if (!IsCandidate(tensor)) continue;
      const int64_t names = CopiesMayDiffer(tensor) ? tensor.count : 1;
      for (int64_t copy = 0; copy < names; ++copy) {
        ASSIGN_OR_RETURN(const WeightFormat format, FormatOf(tensor, prefix, copy, place));
        const bool partial =
            format.group_columns != kWholeDimension && tensor.inputs() % format.group_columns != 0;
        if (format.quantized() && CanHold(format, tensor) &&
            !(partial && scheme_.skips_partial_groups)) {
          Record({static_cast<int>(index), tensor.count / names, format}, weights);
        }
      }
    }
    return weights;
  }

  std::string FormatNames() const {
    std::vector<std::string> names;
    for (const WeightFormat& format : used_) {
      std::string name = FormatName(format);
      if (std::ranges::find(names, name) == names.end()) {
        names.push_back(std::move(name));
      }
    }
    return names.empty() ? "none" : absl::StrJoin(names, "+");
  }

 private:
  bool IsCandidate(const TensorSpec& tensor) const {
    if (tensor.stacked && scheme_.skips_stacked) return false;
    if (tensor.role == TensorRole::kRouter && !scheme_.router.quantized()) {
      return false;
    }
    return tensor.kind == TensorKind::kLinear ||
           (tensor.role == TensorRole::kEmbedding && tensor.shape.size() == 2 &&
            scheme_.embedding.quantized());
  }

  bool CopiesMayDiffer(const TensorSpec& tensor) const {
    if (tensor.role != TensorRole::kRoutedExpert) return reads_names();
    return scheme_.ignored.names_experts() || scheme_.targets.names_experts();
  }

  const WeightFormat& DefaultFor(TensorRole role, Place place) const {
    switch (role) {
      case TensorRole::kRoutedExpert:
        return scheme_.experts;
      case TensorRole::kRouter:
        return scheme_.router;
      case TensorRole::kHead:
        return scheme_.head;
      case TensorRole::kEmbedding:
        return scheme_.embedding;
      default:
        return place == Place::kBlock ? scheme_.block_linear : scheme_.outer_linear;
    }
  }

  absl::StatusOr<WeightFormat> FormatOf(const TensorSpec& tensor, std::string_view prefix,
                                        int64_t copy, Place place) {
    if (!reads_names()) return DefaultFor(tensor.role, place);
    const std::string module = ModuleName(prefix, tensor, copy);
    ASSIGN_OR_RETURN(const std::optional<int> ignored, scheme_.ignored.Find(module, steps_));
    if (ignored) return WeightFormat{};
    ASSIGN_OR_RETURN(const std::optional<int> target, scheme_.targets.Find(module, steps_));
    return target ? scheme_.formats[static_cast<size_t>(*target)] : DefaultFor(tensor.role, place);
  }

  void Record(const StoredWeight& weight, StoredWeights& weights) {
    for (auto earlier = weights.rbegin();
         earlier != weights.rend() && earlier->tensor == weight.tensor; ++earlier) {
      if (earlier->format == weight.format) {
        earlier->count += weight.count;
        return;
      }
    }
    weights.push_back(weight);
    if (std::ranges::find(used_, weight.format) == used_.end()) {
      used_.push_back(weight.format);
    }
  }

  const Scheme& scheme_;
  std::vector<WeightFormat> used_;
  int64_t steps_ = 0;
};

absl::Status ResolveBlocks(const Inventory& inventory, Resolver& resolver,
                           StoredQuantization& stored) {
  // For each of the inventory's distinct blocks, its variants so far.
  absl::flat_hash_map<int, std::vector<int>> variants;
  for (int index = 0; index < inventory.num_blocks(); ++index) {
    StoredBlock block{inventory.schedule[static_cast<size_t>(index)], {}};
    std::vector<int>& known = variants[block.inventory_block];
    if (!known.empty() && !resolver.reads_names()) {
      stored.schedule.push_back(known.front());
      continue;
    }
    ASSIGN_OR_RETURN(block.weights, resolver.Resolve(inventory.block(index).tensors,
                                                     inventory.BlockPrefix(index), Place::kBlock));
    auto same = std::ranges::find_if(known, [&](int variant) {
      return stored.distinct_blocks[static_cast<size_t>(variant)] == block;
    });
    if (same == known.end()) {
      same = known.insert(same, static_cast<int>(stored.distinct_blocks.size()));
      stored.distinct_blocks.push_back(std::move(block));
    }
    stored.schedule.push_back(*same);
  }
  return absl::OkStatus();
}

absl::Status ResolveAll(const Inventory& inventory, Resolver& resolver,
                        StoredQuantization& stored) {
  RETURN_IF_ERROR(ResolveBlocks(inventory, resolver, stored));
  ASSIGN_OR_RETURN(stored.before_blocks,
                   resolver.Resolve(inventory.before_blocks, "", Place::kOuter));
  ASSIGN_OR_RETURN(stored.after_blocks,
                   resolver.Resolve(inventory.after_blocks, "", Place::kOuter));
  for (const TowerInventory& tower : inventory.towers) {
    ASSIGN_OR_RETURN(stored.towers.emplace_back(),
                     resolver.Resolve(tower.tensors, "", Place::kTower));
  }
  stored.name = resolver.FormatNames();
  const PredictionLayers& layers = inventory.prediction_layers;
  ASSIGN_OR_RETURN(
      stored.prediction_layer,
      resolver.Resolve(layers.block.tensors, absl::StrCat(layers.prefix, layers.first_index, "."),
                       Place::kBlock));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<StoredQuantization> ApplyScheme(const Scheme& scheme, const Inventory& inventory) {
  StoredQuantization stored;
  stored.method = scheme.method;
  stored.kv_dtype = scheme.kv_dtype;
  stored.averaged = scheme.averaged;
  stored.unnamed = scheme.unnamed;
  stored.kv_dtype_beside = scheme.kv_dtype_beside;
  stored.act_order = scheme.act_order;
  Resolver resolver(scheme);
  if (const absl::Status status = ResolveAll(inventory, resolver, stored); !status.ok()) {
    return absl::Status(status.code(), absl::StrCat(scheme.origin, ": ", status.message()));
  }
  return stored;
}

}  // namespace blockfit
