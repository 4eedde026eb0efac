#include "planner/spec/blocks.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "planner/inventory/inventory.h"
#include "planner/recipe/recipe.h"
#include "planner/recipe/scope.h"
#include "planner/recipe/write_part.h"
#include "planner/spec/layer_types.h"
#include "planner/spec/positions.h"
#include "planner/spec/schedule.h"
#include "quant/base/json.h"
#include "quant/base/limits.h"
#include "quant/base/names.h"

namespace blockfit {
namespace {

using recipe::Local;
using recipe::Scope;

// All that tells a layer from the others.
struct LayerChoice {
  ScheduledLayer scheduled;
  bool shares_kv = false;
  bool evicts = true;  // Whether a window bounds the cache.
  std::vector<Local> per_layer;
  JsonNode overrides;

  auto Identity() const {
    std::vector<int64_t> numbers;
    numbers.reserve(per_layer.size());
    for (const Local& local : per_layer) numbers.push_back(local.number);
    return std::tuple(scheduled.type, scheduled.mlp, scheduled.indexer, shares_kv,
                      std::move(numbers), overrides.present() ? overrides.Serialize() : "");
  }
};

// The values of the family's "per_layer" formulas. Each may read those before it.
std::vector<Local> ReadPerLayer(std::initializer_list<Local> facts, Scope& model) {
  std::vector<Local>& locals = model.locals();
  const auto outer = std::ssize(locals);
  locals.insert(locals.end(), facts);
  for (const recipe::Section* section : model.sections()) {
    for (const auto& [name, formula] : section->per_layer) {
      if (model.reading().ok()) model.Bind(name, formula);
    }
  }
  std::vector<Local> values(locals.begin() + outer + std::ssize(facts), locals.end());
  locals.resize(outer);
  return values;
}

// A list with an object for each layer, whose keys take the place of the config's.
void ReadLayerConfigs(Scope& model, std::vector<LayerChoice>& choices) {
  const JsonNode list = model.Find("layer_configs");
  if (!list.present()) return;
  if (!list.is_array() || list.size() != choices.size()) {
    model.Reject("layer_configs",
                 absl::StrCat("expected an item for each of ", choices.size(), " layers"));
    return;
  }
  for (size_t i = 0; i < choices.size(); ++i) choices[i].overrides = list[i];
}

// transformers' `per_layer_config`: {"5": {"head_dim": 512}}.
void ReadOverrides(Scope& model, std::vector<LayerChoice>& choices) {
  recipe::Reading& reading = model.reading();
  recipe::Names modelled;
  if (model.Find("per_layer_config").present()) {
    for (const JsonNode& name : reading.Items(model.Find("per_layer_keys"))) {
      modelled.push_back(reading.Take(name.String()));
    }
  }
  for (const auto& [number, keys] : reading.Members(model.config()["per_layer_config"])) {
    size_t index = 0;
    if (!absl::SimpleAtoi(number, &index) || index >= choices.size()) {
      reading.Fail(keys.Error("there is no such layer"));
    }
    for (const auto& [key, value] : reading.Members(keys)) {
      if (std::ranges::find(modelled, key) != modelled.end()) continue;
      reading.Fail(value.Error("blockfit does not model this key for single layers",
                               absl::StatusCode::kUnimplemented));
      break;
    }
    if (!reading.ok()) return;
    choices[index].overrides = keys;
  }
}

std::vector<LayerChoice> ReadChoices(Scope& model) {
  const std::vector<ScheduledLayer> schedule = ReadSchedule(model);
  model.locals().push_back({"layers", std::ssize(schedule)});
  // If that would leave no layer to share from, transformers shares nothing and evicts nothing.
  const int64_t owners = std::ssize(schedule) - model.Count("num_kv_shared_layers");
  std::vector<LayerChoice> choices;
  choices.reserve(schedule.size());
  absl::flat_hash_map<LayerType, int64_t> in_all;
  absl::flat_hash_map<LayerType, int64_t> so_far;
  for (const ScheduledLayer& layer : schedule) ++in_all[layer.type];
  for (int64_t i = 0; i < std::ssize(schedule); ++i) {
    const LayerType type = schedule[i].type;
    std::vector<Local> per_layer =
        ReadPerLayer({{"layer", i},
                      {.name = "layer_type", .text = NameOf(kLayerTypes, type)},
                      {"index_in_type", so_far[type]++},
                      {"layers_of_type", in_all[type]}},
                     model);
    choices.push_back({.scheduled = schedule[i],
                       .shares_kv = owners > 0 && i >= owners,
                       .evicts = owners > 0,
                       .per_layer = std::move(per_layer)});
  }
  ReadLayerConfigs(model, choices);
  ReadOverrides(model, choices);
  return choices;
}

// A layer whose window is switched off, or not given, sees everything.
void ReadSpan(LayerType type, Scope& layer, AttentionGeometry& attention) {
  const bool compressed =
      type == LayerType::kCompressedSparse || type == LayerType::kHeavilyCompressed;
  if (compressed && attention.compression == 0) {
    layer.Reject("layer_types", "this family has no compressed attention");
  }
  if (type == LayerType::kCross) {
    attention.span = AttentionSpan::kCross;
  } else if (type == LayerType::kChunked) {
    attention.window = layer.Count("attention_chunk_size", kMaxDeclaredContext);
    if (attention.window > 0) attention.span = AttentionSpan::kChunked;
  } else if ((type == LayerType::kSliding || compressed) && layer.Holds("use_sliding_window")) {
    attention.window = layer.Count("sliding_window", kMaxDeclaredContext);
    if (attention.window == 0) return;
    attention.span = AttentionSpan::kSliding;
    // An encoder's declared window counts both directions.
    if (layer.Holds("bidirectional")) attention.window = (attention.window / 2) + 1;
  }
}

// What the planner relies on, and a user's own parts could get wrong.
bool IsCoherent(const std::optional<AttentionGeometry>& cache) {
  return !cache ||
         (cache->kv_heads >= 1 && cache->query_heads >= cache->kv_heads && cache->key_width >= 1 &&
          cache->caches >= 1 && cache->latent_width + cache->rope_width <= cache->key_width);
}

bool IsCoherent(const BlockInventory& block) {
  const RecurrentGeometry state = block.recurrent.value_or(RecurrentGeometry());
  return IsCoherent(block.attention) && IsCoherent(block.cross_attention) &&
         state.grouped_channels <= (state.groups > 0 ? state.conv_channels : 0) &&
         block.feed_forward.experts <= kMaxExperts &&
         block.feed_forward.experts_per_token <= block.feed_forward.experts;
}

class BlockBuilder {
 public:
  BlockBuilder(const recipe::Lineage& family, Scope& model, Inventory& inventory)
      : family_(family), model_(model), inventory_(inventory) {}

  BlockInventory Build(const LayerChoice& choice) {
    recipe::Reading& reading = model_.reading();
    const LayerType type = choice.scheduled.type;
    std::vector<Local> facts = model_.locals();
    facts.insert(facts.end(),
                 {{.name = "layer_type", .text = NameOf(kLayerTypes, type)},
                  {.name = "mlp_type", .text = NameOf(kMlpTypes, choice.scheduled.mlp)},
                  {.name = "indexer_type", .text = NameOf(kIndexerTypes, choice.scheduled.indexer)},
                  {.name = "shares_kv", .number = choice.shares_kv ? 1 : 0}});
    facts.insert(facts.end(), choice.per_layer.begin(), choice.per_layer.end());
    Scope layer(model_.config(), family_, reading, std::move(facts), choice.overrides);

    BlockInventory block;
    WritePart("block", layer, block);
    if (reading.ok() && !IsCoherent(block)) {
      reading.Fail(family_.recipes.back()->own.source.Error(
          R"(a block's "cache", "state" or "widths" lacks a size, or its sizes disagree)"));
    }
    if (block.attention) {
      if (choice.evicts) ReadSpan(type, layer, *block.attention);
      AddRotary(ReadRotary(type, *block.attention, layer));
    }
    if (block.recurrent && layer.Text("state_dtype") != "auto") {
      block.recurrent->state_dtype = ReadDtype(layer.Find("state_dtype"), reading);
    }
    return block;
  }

 private:
  void AddRotary(const std::optional<LayerRotary>& rotary) {
    if (!rotary || std::ranges::find(rotaries_, *rotary) != rotaries_.end()) return;
    rotaries_.push_back(*rotary);
    inventory_.rotary_tables.push_back(rotary->table);
  }

  const recipe::Lineage& family_;
  Scope& model_;
  Inventory& inventory_;
  std::vector<LayerRotary> rotaries_;
};

}  // namespace

void AddBlocks(const recipe::Lineage& family, Scope& model, Inventory& inventory) {
  const std::vector<LayerChoice> choices = ReadChoices(model);
  BlockBuilder builder(family, model, inventory);
  absl::flat_hash_map<decltype(LayerChoice().Identity()), int> seen;
  for (const LayerChoice& choice : choices) {
    if (!model.reading().ok()) return;
    const auto [place, is_new] = seen.try_emplace(choice.Identity(), static_cast<int>(seen.size()));
    if (is_new) inventory.distinct_blocks.push_back(builder.Build(choice));
    inventory.schedule.push_back(place->second);
  }
  PredictionLayers& prediction = inventory.prediction_layers;
  prediction.count = model.Count("num_nextn_predict_layers", kMaxBlocks);
  if (prediction.count == 0 || !model.Holds("prediction_layout")) return;
  // A prediction layer has full attention, and the feed-forward of the model's last layer.
  const LayerChoice& last = choices.back();
  prediction.block =
      builder.Build({.scheduled = {.mlp = last.scheduled.mlp}, .per_layer = last.per_layer});
}

}  // namespace blockfit
