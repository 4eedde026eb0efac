#include "planner/spec/schedule.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "planner/recipe/recipe.h"
#include "planner/recipe/scope.h"
#include "quant/base/json.h"
#include "quant/base/limits.h"
#include "quant/base/names.h"

namespace blockfit {
namespace {

constexpr size_t kMostLabels = kMaxBlocks + 1;  // Enough to tell that a list is too long.

// A config's labels, one for each layer. It may spell them as a list, as a string with a letter
// for each, or as runs: [[["global", "local"], 12]].
std::vector<std::string> ReadLabels(const JsonNode& list, recipe::Scope& scope) {
  std::vector<std::string> labels;
  if (list.is_string()) {
    for (const char letter : list.String()->substr(0, kMostLabels)) labels.emplace_back(1, letter);
    return labels;
  }
  if (!list.is_array())
    scope.reading().Fail(list.Error("expected a list with an item for each layer"));
  const auto append = [&](const JsonNode& label) {
    labels.push_back(scope.reading().Take(label.Text()).substr(0, 64));
  };
  for (size_t i = 0; i < std::min(list.size(), kMostLabels) && scope.reading().ok(); ++i) {
    const JsonNode item = list[i];
    if (!item.is_array()) {
      append(item);
      continue;
    }
    const JsonNode run = item[size_t{0}];
    const int64_t repeats = scope.reading().Take(item[1].Int(0, kMaxBlocks));
    const size_t length = run.size() * static_cast<size_t>(repeats);
    for (size_t k = 0; k < length && labels.size() < kMostLabels && scope.reading().ok(); ++k) {
      append(run[k % run.size()]);
    }
  }
  return labels;
}

// Applies the rules of one schedule in order, each overriding those before it.
template <typename Type>
class RuleRunner {
 public:
  RuleRunner(std::span<const Named<Type>> names, int64_t layers, recipe::Scope& scope)
      : names_(names),
        types_(static_cast<size_t>(layers), names[0].value),
        scope_(scope),
        reading_(scope.reading()) {}

  std::vector<Type> Run(std::string_view schedule) && {
    JsonNode last;
    for (const recipe::Section* section : scope_.sections()) {
      for (const auto& [name, rules] : section->schedules) {
        if (name == schedule && rules.present()) last = rules;
      }
    }
    for (const JsonNode& rule : reading_.Items(last)) Apply(rule);
    return std::move(types_);
  }

 private:
  int64_t layers() const { return std::ssize(types_); }

  // A rule's field is a value, or the name of the setting that holds it.
  JsonNode Operand(const JsonNode& field) const {
    return field.is_string() ? scope_.Find(*field.String()) : field;
  }

  int64_t Number(const JsonNode& field, int64_t fallback, int64_t least) {
    if (const auto computed = field.is_string() ? scope_.Computed(*field.String()) : std::nullopt) {
      return std::clamp(*computed, least, kMaxDimension);
    }
    return reading_.Take(Operand(field).IntOr(fallback, least, kMaxDimension), least);
  }

  Type Parse(std::string_view label, const JsonNode& place) {
    const absl::StatusOr<Type> type = ParseName(names_, "layer type", label);
    if (!type.ok()) reading_.Fail(place.Locate(type.status()));
    return type.value_or(names_[0].value);
  }

  void Apply(const JsonNode& rule) {
    if (rule["if"].present() && !scope_.Holds(reading_.Take(rule["if"].String()))) return;
    if (rule["list"].present()) {
      ApplyList(rule);
      return;
    }
    const Type type = Parse(reading_.Take(rule["type"].String()), rule["type"]);
    if (rule["at"].present()) {
      ApplyAt(rule, type);
    } else {
      ApplyRange(rule, type);
    }
  }

  void ApplyList(const JsonNode& rule) {
    const JsonNode list = Operand(rule["list"]);
    if (!list.present()) return;
    const std::vector<std::string> labels = ReadLabels(list, scope_);
    const bool loose = reading_.Take(rule["may_be_longer"].BoolOr(false));
    if (labels.empty() && loose) return;
    const bool repeats = reading_.Take(rule["repeats"].BoolOr(false)) && !labels.empty();
    if (!repeats && (labels.size() < types_.size() || (labels.size() > types_.size() && !loose))) {
      reading_.Fail(list.Error(absl::StrCat("expected an item for each of ", layers(), " layers")));
      return;
    }
    const JsonNode meanings = rule["labels"];
    for (size_t i = 0; i < types_.size() && reading_.ok(); ++i) {
      const std::string& label = labels[i % labels.size()];
      types_[i] = Parse(reading_.Take(meanings[label].StringOr(label)), list);
    }
  }

  void ApplyAt(const JsonNode& rule, Type type) {
    const int64_t first = Number(rule["first_index"], 0, 0);
    // A family may count back from the last layer. A config may list layers that it lacks.
    const bool literal = rule["at"].is_array();
    for (const int64_t listed : scope_.Numbers(Operand(rule["at"]))) {
      int64_t index = listed - first;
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
      reading_.Fail(Operand(rule["offset"]).Error(absl::StrCat("expected less than ", every)));
    }
    for (int64_t i = from + offset; i < below; i += every) types_[static_cast<size_t>(i)] = type;
  }

  std::span<const Named<Type>> names_;
  std::vector<Type> types_;
  recipe::Scope& scope_;
  recipe::Reading& reading_;
};

int64_t CountLayers(recipe::Scope& scope) {
  if (!scope.Holds("layer_types_set_depth")) return scope.Size("num_hidden_layers", kMaxBlocks);
  scope.NoteIfDefaulted("layer_types");
  const int64_t layers = std::ssize(ReadLabels(scope.Find("layer_types"), scope));
  if (layers >= 1 && layers <= kMaxBlocks) return layers;
  scope.Reject("layer_types", absl::StrCat("expected from 1 to ", kMaxBlocks, " layers"));
  return 1;
}

}  // namespace

std::vector<ScheduledLayer> ReadSchedule(recipe::Scope& scope) {
  const int64_t layers = CountLayers(scope);
  const auto types = RuleRunner<LayerType>(kLayerTypes, layers, scope).Run("layer");
  const auto mlps = RuleRunner<MlpType>(kMlpTypes, layers, scope).Run("mlp");
  const auto indexers = RuleRunner<IndexerType>(kIndexerTypes, layers, scope).Run("indexer");
  std::vector<ScheduledLayer> schedule;
  schedule.reserve(types.size());
  for (size_t i = 0; i < types.size(); ++i) {
    schedule.push_back({.type = types[i], .mlp = mlps[i], .indexer = indexers[i]});
  }
  return schedule;
}

}  // namespace blockfit
