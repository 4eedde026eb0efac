#include "planner/recipe/scope.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <ranges>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "planner/recipe/config_section.h"
#include "planner/recipe/first_error.h"
#include "planner/recipe/recipe.h"
#include "quant/base/json.h"
#include "quant/base/limits.h"
#include "quant/base/names.h"
#include "quant/base/units.h"
#include "quant/layout/dtype.h"

namespace blockfit::recipe {
namespace {

// The settings, of text models and towers, where a wrong guess would spoil the answer.
// clang-format off
constexpr std::string_view kMainDimensions[] = {
    "num_hidden_layers", "hidden_size", "intermediate_size", "vocab_size", "num_attention_heads",
    "num_key_value_heads", "head_dim", "kv_lora_rank", "num_experts", "moe_intermediate_size",
    "sliding_window", "max_position_embeddings", "mamba_d_state", "depth", "embed_dim",
    "conf_num_hidden_layers"};
// clang-format on

bool IsText(const JsonNode& value, std::string_view text) {
  return value.is_string() && *value.String() == text;
}

}  // namespace

bool Reading::Spend(int64_t cost, const JsonNode& place) {
  steps += cost;
  if (steps > kMaxRecipeSteps && ok()) {
    Fail(place.Error(absl::StrCat("a model's recipes may take at most ",
                                  FormatCount(kMaxRecipeSteps), " steps")));
  }
  return ok();
}

void Reading::Overflow(const JsonNode& config) {
  if (!ok()) return;
  Fail((largest.present() ? largest : config)
           .Error("the model's size overflows the limit of 2^56 elements"));
}

Scope::Scope(ConfigSection config, const Lineage& lineage, Reading& reading,
             std::vector<Local> locals, JsonNode overrides)
    : config_(std::move(config)),
      reading_(reading),
      locals_(std::move(locals)),
      overrides_(std::move(overrides)) {
  bindings_.reserve(48);
  // Conditions see the recipes without their cases, so the order of cases cannot change which hold.
  for (const RecipePtr& recipe : lineage.recipes) Apply(recipe->own);
  for (const RecipePtr& recipe : lineage.recipes) {
    sections_.push_back(&recipe->own);
    for (const Section& option : recipe->cases) {
      const auto matches = [&](const auto& test) { return Matches(test.first, test.second); };
      if (!std::ranges::all_of(option.when, matches)) continue;
      sections_.push_back(&option);
      if (const JsonNode reason = option.source["refuse"]; reason.present() && reading_.ok()) {
        const JsonNode culprit = option.when.empty() ? option.source : Find(option.when[0].first);
        reading_.Fail(
            culprit.Error(reading_.Take(reason.String()), absl::StatusCode::kUnimplemented));
      }
    }
  }
  if (sections_.size() == lineage.recipes.size()) return;
  // A child's own section overrides its parent's cases, so all are applied again, in order.
  for (const Section* section : sections_) Apply(*section);
}

void Scope::Apply(const Section& section) {
  const auto set = [&](const Table<JsonNode>& values, bool read) {
    for (const auto& [name, value] : values) {
      Binding& binding = bindings_[name];
      binding.value = &value;
      binding.read = read;
    }
  };
  set(section.defaults, true);
  if (!config_.keys.present()) set(section.when_absent, true);
  set(section.fixed, false);
  for (const auto& [name, keys] : section.keys) bindings_[name].keys = &keys;
  for (const auto& [name, choices] : section.choices) bindings_[name].choices = &choices;
  for (const auto& [name, formula] : section.sizes) bindings_[name].formula = &formula;
  for (const std::string_view name : section.nullable) bindings_[name].nullable = true;
  for (const auto& [slot, name] : section.names) names_[slot] = name;
  reading_.Spend(std::ssize(section.defaults) + std::ssize(section.fixed) +
                     std::ssize(section.keys) + std::ssize(section.names) + 1,
                 section.source);
}

bool Scope::Matches(std::string_view name, const JsonNode& wanted) {
  if (!reading_.Spend(1, wanted)) return false;
  if (wanted.is_bool()) return Holds(name) == *wanted.Bool();
  const JsonNode value = Find(name);
  if (!wanted.is_string()) {
    return value.present() && reading_.Take(value.Double()) == reading_.Take(wanted.Double());
  }
  const Local* fact = FindLocal(name);
  return fact != nullptr && !fact->text.empty() ? IsText(wanted, fact->text)
                                                : IsText(value, *wanted.String());
}

Scope::Binding Scope::BindingOf(std::string_view name) const {
  const auto found = bindings_.find(name);
  Binding binding = found == bindings_.end() ? Binding() : found->second;
  if (binding.value == nullptr) binding.read = config_.open;
  // Within its own formula, a name stands for the setting that the formula replaces.
  if (binding.formula == formula_) binding.formula = nullptr;
  return binding;
}

const Local* Scope::FindLocal(std::string_view name) const {
  for (const Local& local : std::views::reverse(locals_)) {
    if (local.name == name) return &local;
  }
  return nullptr;
}

JsonNode Scope::AtKey(std::string_view key) const {
  if (absl::ConsumePrefix(&key, "top.")) return AtPath(config_.top, key);
  if (overrides_.present()) {
    if (JsonNode value = AtPath(overrides_, key); value.present()) return value;
  }
  const size_t dot = key.find('.');
  if (dot == std::string_view::npos) return config_[key];
  return AtPath(config_[key.substr(0, dot)], key.substr(dot));
}

// The first key with a value or, failing that, one that is null or the last that is absent.
JsonNode Scope::FindInConfig(std::string_view name, const Binding& binding) const {
  if (binding.keys == nullptr) return AtKey(name);
  JsonNode found;
  for (const std::string_view key : *binding.keys) {
    JsonNode node = AtKey(key);
    if (node.present()) return node;
    if (!found.is_null()) found = std::move(node);
  }
  return found;
}

JsonNode Scope::Find(std::string_view name, const Binding& binding) const {
  if (!binding.read) return binding.value == nullptr ? JsonNode() : *binding.value;
  JsonNode value = FindInConfig(name, binding);
  if (value.present() || binding.value == nullptr || !binding.value->present()) return value;
  return value.is_null() && binding.nullable ? value : *binding.value;
}

JsonNode Scope::Find(std::string_view name) const { return Find(name, BindingOf(name)); }

std::optional<int64_t> Scope::Computed(std::string_view name) {
  const Formula* formula = BindingOf(name).formula;
  if (formula == nullptr) return std::nullopt;
  return Evaluate(*formula);
}

void Scope::NoteIfDefaulted(std::string_view name) {
  const Binding binding = BindingOf(name);
  if (!binding.read || binding.value == nullptr) return;
  JsonNode key = FindInConfig(name, binding);
  if (key.present() || (key.is_null() && binding.nullable)) return;
  // Of the dimensions that are derived when absent, only this one is a guess.
  if (!binding.value->present() && name != "num_key_value_heads") return;
  std::vector<Reading::Assumption>& noted = reading_.assumptions;
  const JsonNode& value = *binding.value;
  if (std::ranges::find(noted, value.raw(), &Reading::Assumption::source) != noted.end()) return;
  noted.push_back({.source = value.raw(),
                   .key = std::move(key),
                   .assumed = value.present() ? value.Serialize() : "one for each head"});
}

int64_t Scope::Number(const JsonNode& value, int64_t least, int64_t most) {
  if (!reading_.ok()) return 1;
  const int64_t number = reading_.Take(value.Int(least, most), int64_t{1});
  if (number > reading_.largest_size && most == kMaxDimension &&
      value.file() == config_.top.file()) {
    reading_.largest_size = number;
    reading_.largest = value;
  }
  return number;
}

// None if the setting is not set. A switch counts as 0 or 1.
std::optional<int64_t> Scope::Number(std::string_view name, int64_t least, int64_t most) {
  if (name == "num_experts" || name == "n_shared_experts") most = kMaxExperts;
  const Binding binding = BindingOf(name);
  if (binding.formula != nullptr) {
    const int64_t number = Evaluate(*binding.formula);
    if (number == 0) return std::nullopt;
    if (number > 0 && number <= most) return number;
    reading_.Fail(config_.keys.Locate(absl::InvalidArgumentError(
        absl::StrCat(name, " comes to ", number, ", outside 1 to ", FormatCount(most)))));
    return 1;
  }
  const JsonNode value = Find(name, binding);
  const bool from_recipe = binding.value != nullptr && value.raw() == binding.value->raw();
  if (binding.read && (from_recipe || !value.present()) &&
      std::ranges::find(kMainDimensions, name) != std::end(kMainDimensions)) {
    NoteIfDefaulted(name);
  }
  if (!value.present() || (least > 0 && IsText(value, "auto"))) return std::nullopt;
  if (binding.value != nullptr && binding.value->is_bool()) return Holds(name) ? 1 : 0;
  return Number(value, least, most);
}

std::optional<int64_t> Scope::OptionalSize(std::string_view name, int64_t most) {
  const std::optional<int64_t> size = Number(name, 1, most);
  return size == 0 ? std::nullopt : size;
}

int64_t Scope::Count(std::string_view name, int64_t most) {
  return Number(name, 0, most).value_or(0);
}

int64_t Scope::Size(std::string_view name, int64_t most) {
  if (const std::optional<int64_t> size = OptionalSize(name, most)) return *size;
  const Binding binding = BindingOf(name);
  if (binding.formula == nullptr && (binding.read || Find(name).present())) {
    return Number(Find(name), 1, most);
  }
  reading_.Fail(config_.keys.Locate(absl::InvalidArgumentError(
      absl::StrCat("the family selects a part that needs ", name, ", but does not set it"))));
  return 1;
}

bool Scope::Holds(std::string_view name) {
  const Binding binding = BindingOf(name);
  if (binding.formula != nullptr) return Holds(*binding.formula);
  const JsonNode value = Find(name, binding);
  if (!value.present()) {
    const Local* fact = binding.value == nullptr ? FindLocal(name) : nullptr;
    return fact != nullptr && fact->number != 0;
  }
  // Where the default is a switch, a word such as "no" must not pass for true.
  if (value.is_bool() || (binding.value != nullptr && binding.value->is_bool())) {
    return reading_.Take(value.Bool());
  }
  return !value.is_number() || reading_.Take(value.Double()) != 0;
}

std::string_view Scope::Text(std::string_view name) {
  if (const Local* fact = FindLocal(name)) return fact->text;
  const Binding binding = BindingOf(name);
  const JsonNode value = Find(name, binding);
  if (!value.present()) return binding.choices == nullptr ? "" : binding.choices->front();
  const bool word = !value.is_bool() || binding.choices == nullptr;
  const std::string_view switched = value.is_bool() && *value.Bool() ? "true" : "false";
  const std::string_view text = word ? reading_.Take(value.String()) : switched;
  if (binding.choices == nullptr || !reading_.ok()) return text;
  for (const std::string_view choice : *binding.choices) {
    if (SameName(choice, text)) return choice;
  }
  reading_.Fail(value.Locate(UnknownNameError(name, text, *binding.choices)));
  return text;
}

std::vector<int64_t> Scope::Numbers(const JsonNode& list) {
  std::vector<int64_t> numbers;
  if (list.is_string()) {
    for (const std::string_view item :
         absl::StrSplit(*list.String(), ',', absl::SkipWhitespace())) {
      int32_t number = 0;
      if (!reading_.Spend(1, list)) break;
      if (!absl::SimpleAtoi(item, &number)) reading_.Fail(list.Error("expected a list of numbers"));
      numbers.push_back(number);
    }
    return numbers;
  }
  for (const JsonNode& item : reading_.Items(list)) {
    if (!reading_.Spend(1, list)) break;
    numbers.push_back(reading_.Take(item.Int(-kMaxDimension, kMaxDimension)));
  }
  return numbers;
}

void Scope::Reject(std::string_view name, std::string_view problem) {
  const JsonNode value = Find(name);
  if (value.present() && value.file() == config_.keys.file()) {
    reading_.Fail(value.Error(problem));
    return;
  }
  reading_.Fail(config_.keys.Locate(absl::InvalidArgumentError(
      absl::StrCat(name, " is ", value.Serialize(), " by default: ", problem))));
}

std::string_view Scope::NameOf(std::string_view slot, std::string_view usual) const {
  const auto found = names_.find(slot);
  return found == names_.end() ? usual : found->second;
}

std::optional<Dtype> ReadDtype(const JsonNode& value, FirstError& errors) {
  if (!value.present()) return std::nullopt;
  const std::optional<Dtype> dtype = ParseDtype(errors.Take(value.String()));
  if (!dtype) errors.Fail(value.Error("expected a dtype, such as bfloat16, float16 or float32"));
  return dtype;
}

}  // namespace blockfit::recipe
