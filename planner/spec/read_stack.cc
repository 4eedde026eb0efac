#include "planner/spec/read_stack.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "planner/spec/family.h"
#include "planner/spec/layer_spec.h"
#include "planner/spec/model_spec.h"
#include "planner/spec/positions.h"
#include "planner/spec/read_layer.h"
#include "planner/spec/schedule.h"
#include "planner/spec/settings.h"
#include "quant/base/json.h"
#include "quant/base/limits.h"
#include "quant/base/names.h"

namespace blockfit {
namespace {

constexpr Named<PredictionLayout> kPredictionLayouts[] = {
    {"appended", PredictionLayout::kAppended}, {"separate", PredictionLayout::kSeparate}};

std::vector<LayerChoice> ReadChoices(Settings& settings) {
  std::vector<LayerChoice> choices;
  for (const ScheduledLayer& layer : ReadSchedule(settings))
    choices.push_back({.scheduled = layer});

  // If that would leave no layer to share from, transformers shares nothing and evicts nothing.
  const int64_t owners = std::ssize(choices) - settings.Count("num_kv_shared_layers");
  for (size_t i = 0; i < choices.size(); ++i) {
    choices[i].shares_kv = owners > 0 && std::cmp_greater_equal(i, owners);
    choices[i].evicts = owners > 0;
  }

  if (const JsonNode widths = settings.Find("intermediate_size"); widths.is_array()) {
    if (widths.size() != choices.size()) {
      settings.Fail(widths.Error(absl::StrCat("expected one width, or ", choices.size())));
      return choices;
    }
    for (size_t i = 0; i < choices.size(); ++i) choices[i].mlp_width = settings.Size(widths[i]);
  }
  return choices;
}

// transformers' `per_layer_config`: {"5": {"head_dim": 512}}. One node for each layer.
std::vector<JsonNode> ReadOverrides(const ConfigSection& config, size_t layers,
                                    Settings& settings) {
  std::vector<JsonNode> overrides(layers);
  const bool modelled = settings.Find("per_layer_config").present();
  for (const auto& [number, keys] : settings.Members(config["per_layer_config"])) {
    size_t index = 0;
    if (!absl::SimpleAtoi(number, &index) || index >= layers) {
      settings.Fail(keys.Error("there is no such layer"));
      break;
    }
    for (const auto& [key, value] : settings.Members(keys)) {
      if (modelled && (key == "head_dim" || key == "num_key_value_heads")) continue;
      settings.Fail(value.Error("blockfit does not model this key for single layers",
                                absl::StatusCode::kUnimplemented));
      break;
    }
    if (!settings.status().ok()) break;
    overrides[index] = keys;
  }
  return overrides;
}

class StackReader {
 public:
  StackReader(const ConfigSection& config, const Family& family, Settings& settings,
              ModelSpec& model)
      : config_(config), family_(family), settings_(settings), model_(model) {}

  void ReadLayers() {
    const std::vector<LayerChoice> choices = ReadChoices(settings_);
    const std::vector<JsonNode> overrides = ReadOverrides(config_, choices.size(), settings_);
    NoteLargest(settings_);
    absl::flat_hash_map<std::tuple<LayerType, MlpType, IndexerType, bool, int64_t, std::string>,
                        int>
        seen;
    for (size_t i = 0; i < choices.size() && settings_.status().ok(); ++i) {
      const LayerChoice& choice = choices[i];
      const auto [place, is_new] = seen.try_emplace(
          {choice.scheduled.type, choice.scheduled.mlp, choice.scheduled.indexer, choice.shares_kv,
           choice.mlp_width, overrides[i].present() ? overrides[i].Serialize() : ""},
          static_cast<int>(seen.size()));
      if (is_new) model_.distinct_layers.push_back(Read(choice, overrides[i]));
      model_.schedule.push_back(place->second);
    }
    ReadPrediction(choices.back());
  }

 private:
  LayerSpec Read(const LayerChoice& choice, const JsonNode& overrides) {
    Settings settings(config_, family_,
                      {.layer_type = NameOf(kLayerTypes, choice.scheduled.type),
                       .mlp_type = NameOf(kMlpTypes, choice.scheduled.mlp),
                       .overrides = overrides});
    LayerSpec layer = ReadLayer(choice, settings);
    const std::optional<LayerRotary> rotary = ReadRotary(choice.scheduled.type, layer, settings);
    if (rotary && std::ranges::find(rotaries_, *rotary) == rotaries_.end()) {
      rotaries_.push_back(*rotary);
      model_.rotary_tables.push_back(rotary->table);
    }
    NoteLargest(settings);
    settings_.defaulted().merge(settings.defaulted());
    settings_.Fail(settings.status());
    return layer;
  }

  // A prediction layer has full attention, and the feed-forward of the model's last layer.
  void ReadPrediction(const LayerChoice& last) {
    PredictionSpec& prediction = model_.prediction;
    prediction.count = settings_.Count("num_nextn_predict_layers", kMaxBlocks);
    if (prediction.count == 0 || !settings_.Holds("prediction_layout")) return;
    prediction.layout = settings_.Choice("prediction_layout", kPredictionLayouts);
    prediction.layer =
        Read({.scheduled = {.mlp = last.scheduled.mlp}, .mlp_width = last.mlp_width}, {});
  }

  void NoteLargest(const Settings& settings) {
    const int64_t largest = settings.largest_size().Int().value_or(0);
    if (largest <= largest_) return;
    largest_ = largest;
    model_.largest_size = settings.largest_size();
  }

  const ConfigSection& config_;
  const Family& family_;
  Settings& settings_;
  ModelSpec& model_;
  std::vector<LayerRotary> rotaries_;
  int64_t largest_ = 0;
};

}  // namespace

void ReadStack(const ConfigSection& config, const Family& family, Settings& settings,
               ModelSpec& model) {
  StackReader(config, family, settings, model).ReadLayers();
}

}  // namespace blockfit
