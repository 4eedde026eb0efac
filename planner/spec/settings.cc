#include "planner/spec/settings.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "planner/spec/family.h"
#include "quant/base/json.h"

namespace blockfit {
namespace {

// For most settings null means "take the default". For these, transformers takes it to mean "none"
// or "derive it", which differs from the default.
constexpr std::string_view kNullMeansUnset[] = {
    "attention_chunk_size", "mamba_channels", "mlp_width_multiplier", "num_key_value_heads",
    "q_lora_rank",          "rotary_dim",     "sliding_window",
};

bool IsText(const JsonNode& value, std::string_view text) {
  return value.is_string() && *value.String() == text;
}

}  // namespace

Settings::Settings(ConfigSection config, const Family& family, const LayerContext& layer)
    : section_(std::move(config)), config_(section_.keys), overrides_(layer.overrides) {
  // Conditions see the family without its cases, so the order of cases cannot change which hold.
  std::vector<JsonNode> applied;
  for (const JsonDocument& entry : family.entries) Apply(entry.root());
  for (const JsonDocument& entry : family.entries) {
    applied.push_back(entry.root());
    for (const JsonNode& option : Items(entry.root()["cases"])) {
      if (!Matches(option["when"], layer)) continue;
      if (option["refuse"].present()) Refuse(option);
      applied.push_back(option);
    }
  }
  if (applied.size() == entries_.size()) return;
  bindings_.clear();
  entries_.clear();
  for (const JsonNode& entry : applied) Apply(entry);
}

void Settings::Apply(const JsonNode& entry) {
  entries_.push_back(entry);
  for (auto& [name, keys] : Members(entry["keys"])) bindings_[name].keys = std::move(keys);
  for (const bool read : {true, false}) {
    for (auto& [name, value] : Members(entry[read ? "defaults" : "fixed"])) {
      Binding& binding = bindings_[name];
      binding.value = std::move(value);
      binding.read = read;
    }
  }
}

bool Settings::Matches(const JsonNode& conditions, const LayerContext& layer) {
  return std::ranges::all_of(Members(conditions), [&](const auto& condition) {
    const auto& [name, wanted] = condition;
    if (name == "layer_type") return IsText(wanted, layer.layer_type);
    if (name == "mlp_type") return IsText(wanted, layer.mlp_type);
    if (wanted.is_bool()) return Holds(name) == *wanted.Bool();
    const JsonNode value = Find(name);
    if (wanted.is_string()) return IsText(value, *wanted.String());
    return value.present() && Take(value.Double()) == Take(wanted.Double());
  });
}

void Settings::Refuse(const JsonNode& unsupported_case) {
  const auto conditions = Members(unsupported_case["when"]);
  const JsonNode culprit = conditions.empty() ? unsupported_case : Find(conditions.front().first);
  Fail(culprit.Error(Take(unsupported_case["refuse"].String()), absl::StatusCode::kUnimplemented));
}

JsonNode Settings::AtKey(std::string_view key) const {
  if (overrides_.present() && overrides_[key].present()) return overrides_[key];
  size_t dot = key.find('.');
  JsonNode node = section_[key.substr(0, dot)];
  while (dot != std::string_view::npos) {
    key.remove_prefix(dot + 1);
    dot = key.find('.');
    node = node[key.substr(0, dot)];
  }
  return node;
}

// The first key with a value or, failing that, one that is null or the last that is absent.
JsonNode Settings::FindInConfig(std::string_view name, const Binding& binding) const {
  if (!binding.keys.present()) return AtKey(name);
  JsonNode found;
  for (size_t i = 0; i < binding.keys.size() && !found.present(); ++i) {
    JsonNode node = AtKey(binding.keys[i].String().value_or(name));
    if (node.present() || !found.is_null()) found = std::move(node);
  }
  return found;
}

JsonNode Settings::Find(std::string_view name) const {
  const auto found = bindings_.find(name);
  if (found == bindings_.end()) return {};
  const Binding& binding = found->second;
  if (!binding.read) return binding.value;
  JsonNode value = FindInConfig(name, binding);
  if (value.present() || !binding.value.present()) return value;
  const bool unset =
      value.is_null() && std::ranges::find(kNullMeansUnset, name) != std::end(kNullMeansUnset);
  return unset ? value : binding.value;
}

void Settings::NoteIfDefaulted(std::string_view name) {
  const auto binding = bindings_.find(name);
  if (binding == bindings_.end() || !binding->second.read) return;
  const JsonNode value = Find(name);
  if (value.present() ? value.file() == config_.file() : value.is_null()) return;
  // Of the dimensions that are derived when absent, only this one is a guess.
  if (!value.present() && name != "num_key_value_heads") return;
  defaulted_.insert(absl::StrCat(FindInConfig(name, binding->second).Path(), " (",
                                 value.present() ? value.Serialize() : "one for each head", ")"));
}

int64_t Settings::Size(std::string_view name, int64_t most) {
  if (IsMainDimension(name)) NoteIfDefaulted(name);
  const JsonNode value = Find(name);
  if (value.present() || (bindings_.contains(name) && bindings_.at(name).read)) {
    return Size(value, most);
  }
  Fail(config_.Locate(absl::InvalidArgumentError(
      absl::StrCat("the family selects a part that needs ", name, ", but does not set it"))));
  return 1;
}

int64_t Settings::Size(const JsonNode& value, int64_t most) {
  const int64_t size = Take(value.Int(1, most), int64_t{1});
  if (size > largest_ && most == kMaxDimension && value.file() == config_.file()) {
    largest_ = size;
    largest_size_ = value;
  }
  return size;
}

std::optional<int64_t> Settings::OptionalSize(std::string_view name, int64_t most) {
  if (IsMainDimension(name)) NoteIfDefaulted(name);
  const JsonNode value = Find(name);
  if (!value.present() || IsText(value, "auto")) return std::nullopt;
  return Size(value, most);
}

int64_t Settings::Count(std::string_view name, int64_t most) {
  if (IsMainDimension(name)) NoteIfDefaulted(name);
  return Take(Find(name).IntOr(0, 0, most));
}

bool Settings::Flag(std::string_view name) { return Take(Find(name).BoolOr(false)); }

bool Settings::Holds(std::string_view name) {
  const JsonNode value = Find(name);
  if (!value.present()) return false;
  // Where the default is a flag, a word such as "no" must not pass for true.
  if (value.is_bool() || bindings_.at(name).value.is_bool()) return Take(value.Bool());
  return !value.is_number() || Take(value.Double()) != 0;
}

void Settings::Reject(std::string_view name, std::string_view problem) {
  const JsonNode value = Find(name);
  if (value.present() && value.file() == config_.file()) {
    Fail(value.Error(problem));
    return;
  }
  Fail(config_.Locate(absl::InvalidArgumentError(
      absl::StrCat(name, " is ", value.Serialize(), " by default: ", problem))));
}

std::vector<JsonNode> Settings::Items(const JsonNode& array) {
  return array.present() ? Take(array.Items()) : std::vector<JsonNode>();
}

std::vector<std::pair<std::string_view, JsonNode>> Settings::Members(const JsonNode& object) {
  if (!object.present()) return {};
  return Take(object.Members());
}

}  // namespace blockfit
