#include "planner/spec/build_inventory.h"

#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "planner/inventory/inventory.h"
#include "planner/recipe/scope.h"
#include "planner/spec/family.h"
#include "planner/spec/text_model.h"
#include "planner/spec/towers.h"
#include "quant/base/checked.h"
#include "quant/base/json.h"
#include "quant/base/status_macros.h"
#include "quant/layout/dtype.h"

namespace blockfit {
namespace {

Checked CountElements(const std::vector<TensorSpec>& tensors) {
  Checked total;
  for (const TensorSpec& tensor : tensors) {
    Checked elements = tensor.count;
    for (const int64_t extent : tensor.shape) elements *= extent;
    total += elements;
  }
  return total;
}

// With its recurrent state and one token's cache, which no weight bounds in a user's own parts.
Checked CountElements(const BlockInventory& block) {
  const AttentionGeometry cache = block.attention.value_or(AttentionGeometry());
  const AttentionGeometry cross = block.cross_attention.value_or(AttentionGeometry());
  const RecurrentGeometry state = block.recurrent.value_or(RecurrentGeometry());
  return CountElements(block.tensors) +
         Checked(state.heads) * state.head_width * state.state_width +
         Checked(state.conv_channels) * state.conv_kernel +
         Checked(cache.query_heads) * (cache.key_width + cache.value_width + cache.indexer_width) *
             cache.caches +
         Checked(cross.query_heads) * (cross.key_width + cross.value_width) * (cross.window + 1);
}

// Whether sums over the inventory are safe in 64 bits, in bytes as well as in elements.
bool IsCountable(const Inventory& inventory) {
  const PredictionLayers& prediction = inventory.prediction_layers;
  Checked total = CountElements(inventory.before_blocks) + CountElements(inventory.after_blocks) +
                  CountElements(prediction.block) * prediction.count +
                  CountElements(prediction.shared);
  for (const TowerInventory& tower : inventory.towers) total += CountElements(tower.tensors);
  std::vector<Checked> blocks;
  blocks.reserve(inventory.distinct_blocks.size());
  for (const BlockInventory& block : inventory.distinct_blocks)
    blocks.push_back(CountElements(block));
  for (const int index : inventory.schedule) total += blocks[static_cast<size_t>(index)];
  return total.ValueOr(kMaxLayoutElements) < kMaxLayoutElements;
}

void NoteAssumptions(const recipe::Reading& reading, Inventory& inventory) {
  std::set<std::string> keys;
  for (const recipe::Reading::Assumption& assumption : reading.assumptions) {
    keys.insert(absl::StrCat(assumption.key.Path(), " (", assumption.assumed, ")"));
  }
  if (keys.empty()) return;
  inventory.notes.push_back(absl::StrCat("The config leaves these to the defaults of ",
                                         inventory.model_type, ": ", absl::StrJoin(keys, ", "),
                                         "."));
}

}  // namespace

absl::StatusOr<Inventory> BuildInventory(const JsonNode& config, const FamilyCatalog& families) {
  if (!config.is_object()) return config.Error("a model's config is a JSON object");
  ASSIGN_OR_RETURN(const Family family, families.FindFor(config));
  ASSIGN_OR_RETURN(const std::string_view model_type,
                   config["model_type"].StringOr(*family.Inherited("model_type").String()));
  Inventory inventory = {.model_type = std::string(model_type)};
  RETURN_IF_ERROR(family.ReadTraits(inventory));
  recipe::Reading reading;
  AddTextModel(config, family, families, reading, inventory);
  AddTowers(family, config, reading, inventory);
  if (reading.ok() && !IsCountable(inventory)) reading.Overflow(config);
  RETURN_IF_ERROR(reading.status());
  NoteAssumptions(reading, inventory);
  return inventory;
}

}  // namespace blockfit
