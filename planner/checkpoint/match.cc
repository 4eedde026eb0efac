#include "planner/checkpoint/match.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "fmt/format.h"
#include "fmt/ranges.h"
#include "planner/checkpoint/tensor_finder.h"
#include "planner/inventory/inventory.h"
#include "quant/base/text.h"
#include "quant/base/units.h"
#include "quant/file/checkpoint.h"
#include "quant/layout/dtype.h"

namespace blockfit {
namespace {

// Buffers that some versions of transformers save, and that a loader can recompute.
constexpr auto kDerivedEndings = std::to_array<std::string_view>(
    {".inv_freq", ".position_ids", ".attn.bias", ".attention.bias", ".masked_bias", ".causal_mask",
     ".attn.embed_positions", ".slope_rate", ".query_decay", ".key_decay", ".diagonal_decay",
     "coder.version"});

// What a quantized weight's tensors have in common: "q_proj" for "q_proj.qweight" and for
// "q_proj.weight.absmax", and "experts.down_proj" for "experts.down_proj_blocks".
std::string_view LayerName(std::string_view name) {
  name = BareName(name);
  if (const size_t weight = name.rfind(".weight."); weight != std::string_view::npos) {
    return name.substr(0, weight);
  }
  for (const std::string_view ending : {"_blocks", "_scales", "_scale_inv", "_scale"}) {
    if (name.ends_with(ending) && name.substr(0, name.size() - ending.size()).ends_with("_proj")) {
      return name.substr(0, name.size() - ending.size());
    }
  }
  return name.ends_with("_proj") ? name : name.substr(0, name.rfind('.'));
}

class Matcher {
 public:
  Matcher(const Checkpoint& checkpoint, const Inventory& inventory, bool quantized)
      : checkpoint_(checkpoint), inventory_(inventory), finder_(checkpoint) {
    match_.roles.resize(checkpoint.tensors.size());
    if (!quantized) return;
    for (const StoredTensor& tensor : checkpoint.tensors) {
      layer_expected_.emplace(LayerName(tensor.name), false);
    }
  }

  CheckpointMatch Run() && {
    finder_.ForEachStoredSpec(inventory_, [&](const std::string& prefix, const TensorSpec& spec) {
      Expect(prefix, spec);
    });
    if (const StoredTensor* head = TiedHead(); head != nullptr) {
      if (RoleOf(*head) == StoredRole::kUnexpected) RoleOf(*head) = StoredRole::kTiedHead;
    }
    for (const StoredTensor& tensor : checkpoint_.tensors) {
      if (RoleOf(tensor) != StoredRole::kUnexpected) continue;
      RoleOf(tensor) = RoleOfRest(tensor.name);
      if (RoleOf(tensor) == StoredRole::kUnexpected && match_.unexpected.count++ == 0) {
        match_.unexpected.example = Abbreviate(tensor.name);
      }
    }
    return std::move(match_);
  }

 private:
  StoredRole& RoleOf(const StoredTensor& tensor) {
    return match_.roles[&tensor - checkpoint_.tensors.data()];
  }

  [[nodiscard]] const StoredTensor* TiedHead() const {
    return inventory_.tied_head ? finder_.Find(inventory_.tied_head->name) : nullptr;
  }

  void Expect(std::string_view prefix, const TensorSpec& spec) {
    const int64_t names = spec.stacked ? 1 : spec.count;
    for (int64_t copy = 0; copy < names; ++copy) {
      if (ExpectOne(prefix, spec, copy)) continue;
      // Skipping the later copies keeps the time in proportion to the checkpoint, whatever number
      // of experts the config claims.
      if (match_.missing.count == 0) match_.missing.example = StoredName(prefix, spec, copy);
      match_.missing.count += names - copy;
      return;
    }
  }

  bool ExpectOne(std::string_view prefix, const TensorSpec& spec, int64_t copy) {
    const StoredTensor* stored = finder_.FindCopy(inventory_, prefix, spec, copy);
    if (stored != nullptr) {
      RoleOf(*stored) =
          spec.kind == TensorKind::kBuffer ? StoredRole::kBuffer : StoredRole::kParameter;
    }
    if (spec.kind == TensorKind::kLinear && !layer_expected_.empty()) {
      const auto layer = layer_expected_.find(LayerName(StoredName(prefix, spec, copy)));
      if (layer == layer_expected_.end()) return false;
      layer->second = true;
      // The shape of packed codes says nothing. bitsandbytes may label them with any dtype.
      if (stored == nullptr || HoldsCodes(*stored) || std::ranges::count(stored->shape, 1) > 0)
        return true;
    }
    if (stored != nullptr) CompareShapes(*stored, spec);
    return stored != nullptr || spec.kind == TensorKind::kBuffer;
  }

  void CompareShapes(const StoredTensor& stored, const TensorSpec& spec) {
    TensorShape shape = spec.shape;
    if (spec.stacked) shape.insert(shape.begin(), spec.count);
    if (std::ranges::equal(shape, stored.shape)) return;
    // Versions of transformers differ in which way round they stack an expert's weight.
    const bool turned = spec.stacked && spec.transposed &&
                        stored.shape == std::vector{spec.count, spec.outputs(), spec.inputs()};
    if (turned || match_.reshaped.count++ > 0) return;
    match_.reshaped.example = fmt::format("{} is [{}], not [{}]", Abbreviate(stored.name),
                                          fmt::join(stored.shape, ", "), fmt::join(shape, ", "));
  }

  [[nodiscard]] bool IsPrediction(std::string_view name) const {
    const PredictionLayers& layers = inventory_.prediction_layers;
    name = BareName(name);
    if (name.starts_with("mtp.")) return true;
    int64_t index = 0;
    return layers.count > 0 && absl::ConsumePrefix(&name, BareName(layers.prefix)) &&
           absl::SimpleAtoi(name.substr(0, name.find('.')), &index) &&
           index >= layers.first_index && index - layers.first_index < layers.count;
  }

  [[nodiscard]] StoredRole RoleOfRest(std::string_view name) const {
    if (IsPrediction(name)) return StoredRole::kPrediction;
    if (std::ranges::any_of(kDerivedEndings, [&](auto ending) { return name.ends_with(ending); })) {
      return StoredRole::kDerived;
    }
    if (layer_expected_.empty()) return StoredRole::kUnexpected;
    const bool cache_scale = name.ends_with("k_scale") || name.ends_with("v_scale");
    return cache_scale || layer_expected_.at(LayerName(name)) ? StoredRole::kParameter
                                                              : StoredRole::kUnexpected;
  }

  const Checkpoint& checkpoint_;
  const Inventory& inventory_;
  TensorFinder finder_;
  // Of a quantized checkpoint: each stored layer, and whether it is a linear one of the config.
  absl::flat_hash_map<std::string_view, bool> layer_expected_;
  CheckpointMatch match_;
};

}  // namespace

bool HoldsCodes(const StoredTensor& tensor) {
  return !tensor.type.dtype || !IsFloating(*tensor.type.dtype) ||
         DtypeBits(*tensor.type.dtype) <= 8;
}

std::vector<std::string> CheckpointMatch::Differences() const {
  std::vector<std::string> sentences;
  const auto add = [&](const Difference& difference,
                       fmt::format_string<std::string, const std::string&> form) {
    if (difference.count == 0) return;
    sentences.push_back(
        fmt::format(form, FormatCount(difference.count, "tensor"), difference.example));
  };
  add(reshaped, "The checkpoint has {} in another shape than the config implies: {}.");
  add(missing, "The checkpoint lacks {} that the config implies, starting with {}.");
  add(unexpected, "The checkpoint has {} that the config does not imply, starting with {}.");
  return sentences;
}

CheckpointMatch MatchCheckpoint(const Checkpoint& checkpoint, const Inventory& inventory,
                                bool quantized) {
  return Matcher(checkpoint, inventory, quantized).Run();
}

}  // namespace blockfit
