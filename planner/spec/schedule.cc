#include "planner/spec/schedule.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "planner/spec/settings.h"
#include "quant/base/json.h"
#include "quant/base/limits.h"
#include "quant/base/names.h"

namespace blockfit {
namespace {

constexpr size_t kMostLabels = kMaxBlocks + 1;  // Enough to tell that a list is too long.

// A config's labels, one for each layer. It may spell them as a list, as a string with a letter
// for each, or as runs: [[["global", "local"], 12]].
std::vector<std::string> ReadLabels(const JsonNode& list, Settings& settings) {
  std::vector<std::string> labels;
  if (list.is_string()) {
    for (const char letter : list.String()->substr(0, kMostLabels)) labels.emplace_back(1, letter);
    return labels;
  }
  if (!list.is_array()) settings.Fail(list.Error("expected a list with an item for each layer"));
  const auto append = [&](const JsonNode& label) {
    labels.push_back(settings.Take(label.Text()).substr(0, 64));
  };
  for (size_t i = 0; i < std::min(list.size(), kMostLabels) && settings.status().ok(); ++i) {
    const JsonNode item = list[i];
    if (!item.is_array()) {
      append(item);
      continue;
    }
    const JsonNode run = item[size_t{0}];
    const int64_t repeats = settings.Take(item[1].Int(0, kMaxBlocks));
    const size_t length = run.size() * static_cast<size_t>(repeats);
    for (size_t k = 0; k < length && labels.size() < kMostLabels && settings.status().ok(); ++k) {
      append(run[k % run.size()]);
    }
  }
  return labels;
}

// Applies the rules of one schedule in order, each overriding those before it.
template <typename Type>
class RuleRunner {
 public:
  RuleRunner(std::span<const Named<Type>> names, int64_t layers, Settings& settings)
      : names_(names), types_(static_cast<size_t>(layers), names[0].value), settings_(settings) {}

  std::vector<Type> Run(std::string_view schedule) && {
    for (const JsonNode& entry : std::views::reverse(settings_.entries())) {
      const JsonNode rules = entry["schedule"][schedule];
      if (!rules.present()) continue;
      for (const JsonNode& rule : settings_.Items(rules)) Apply(rule);
      break;
    }
    return std::move(types_);
  }

 private:
  int64_t layers() const { return std::ssize(types_); }

  // A rule's field is a value, or the name of the setting that holds it.
  JsonNode Operand(const JsonNode& field) const {
    return field.is_string() ? settings_.Find(*field.String()) : field;
  }

  int64_t Number(const JsonNode& field, int64_t fallback, int64_t least) {
    return settings_.Take(Operand(field).IntOr(fallback, least, kMaxDimension), least);
  }

  Type Parse(std::string_view label, const JsonNode& place) {
    const absl::StatusOr<Type> type = ParseName(names_, "layer type", label);
    if (!type.ok()) settings_.Fail(place.Locate(type.status()));
    return type.value_or(names_[0].value);
  }

  void Apply(const JsonNode& rule) {
    if (rule["if"].present() && !settings_.Holds(settings_.Take(rule["if"].String()))) return;
    if (rule["list"].present()) {
      ApplyList(rule);
      return;
    }
    const Type type = Parse(settings_.Take(rule["type"].String()), rule["type"]);
    if (rule["at"].present()) {
      ApplyAt(rule, type);
    } else {
      ApplyRange(rule, type);
    }
  }

  void ApplyList(const JsonNode& rule) {
    const JsonNode list = Operand(rule["list"]);
    if (!list.present()) return;
    const std::vector<std::string> labels = ReadLabels(list, settings_);
    const bool loose = settings_.Take(rule["may_be_longer"].BoolOr(false));
    if (labels.empty() && loose) return;
    if (labels.size() < types_.size() || (labels.size() > types_.size() && !loose)) {
      settings_.Fail(
          list.Error(absl::StrCat("expected an item for each of ", layers(), " layers")));
      return;
    }
    const JsonNode meanings = rule["labels"];
    for (size_t i = 0; i < types_.size() && settings_.status().ok(); ++i) {
      types_[i] = Parse(settings_.Take(meanings[labels[i]].StringOr(labels[i])), list);
    }
  }

  void ApplyAt(const JsonNode& rule, Type type) {
    const int64_t first = Number(rule["first_index"], 0, 0);
    // A family may count back from the last layer. A config may list layers that it lacks.
    const bool literal = rule["at"].is_array();
    for (const JsonNode& item : settings_.Items(Operand(rule["at"]))) {
      int64_t index = settings_.Take(item.Int(-kMaxDimension, kMaxDimension)) - first;
      if (!settings_.status().ok()) return;
      if (index < 0 && literal) index += layers();
      if (index >= 0 && index < layers()) types_[static_cast<size_t>(index)] = type;
    }
  }

  void ApplyRange(const JsonNode& rule, Type type) {
    const int64_t from = Number(rule["from"], 0, 0);
    const int64_t below = std::min(Number(rule["below"], layers(), 0), layers());
    const int64_t every = Number(rule["every"], 1, 1);
    const int64_t offset = Number(rule["offset"], every - 1, 0);
    if (offset >= every) {
      settings_.Fail(Operand(rule["offset"]).Error(absl::StrCat("expected less than ", every)));
    }
    for (int64_t i = from + offset; i < below; i += every) types_[static_cast<size_t>(i)] = type;
  }

  std::span<const Named<Type>> names_;
  std::vector<Type> types_;
  Settings& settings_;
};

int64_t CountLayers(Settings& settings) {
  if (!settings.Flag("layer_types_set_depth"))
    return settings.Size("num_hidden_layers", kMaxBlocks);
  settings.NoteIfDefaulted("layer_types");
  const int64_t layers = std::ssize(ReadLabels(settings.Find("layer_types"), settings));
  if (layers >= 1 && layers <= kMaxBlocks) return layers;
  settings.Reject("layer_types", absl::StrCat("expected from 1 to ", kMaxBlocks, " layers"));
  return 1;
}

}  // namespace

std::vector<ScheduledLayer> ReadSchedule(Settings& settings) {
  const int64_t layers = CountLayers(settings);
  const auto types = RuleRunner<LayerType>(kLayerTypes, layers, settings).Run("layer");
  const auto mlps = RuleRunner<MlpType>(kMlpTypes, layers, settings).Run("mlp");
  const auto indexers = RuleRunner<IndexerType>(kIndexerTypes, layers, settings).Run("indexer");
  std::vector<ScheduledLayer> schedule;
  schedule.reserve(types.size());
  for (size_t i = 0; i < types.size(); ++i) {
    schedule.push_back({.type = types[i], .mlp = mlps[i], .indexer = indexers[i]});
  }
  return schedule;
}

}  // namespace blockfit
