// A config seen through a recipe. Each setting is computed by a formula, or fixed, or read from the
// config under the recipe's keys and with its default, or not set.

#ifndef BLOCKFIT_PLANNER_RECIPE_SCOPE_H_
#define BLOCKFIT_PLANNER_RECIPE_SCOPE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "planner/recipe/config_section.h"
#include "planner/recipe/first_error.h"
#include "planner/recipe/formula.h"
#include "planner/recipe/recipe.h"
#include "quant/base/json.h"
#include "quant/base/limits.h"
#include "quant/layout/dtype.h"

namespace blockfit::recipe {

// What all the scopes of one model share.
struct Reading : FirstError {
  // A main dimension that the config does not give, and the value assumed for it.
  struct Assumption {
    const void* source = nullptr;  // The default, to tell repeats by.
    JsonNode key;
    std::string assumed;
  };

  // Counts work against kMaxRecipeSteps. False once anything has failed.
  bool Spend(int64_t cost, const JsonNode& place);
  // Fails, and blames the largest size in the config.
  void Overflow(const JsonNode& config);

  int64_t steps = 0;
  int64_t largest_size = 0;
  JsonNode largest;
  std::vector<Assumption> assumptions;
};

// A name that "let" binds, or a fact about the layer, such as the text of `layer_type`.
struct Local {
  std::string_view name;
  int64_t number = 0;
  std::string_view text;
};

// Errors go to the Reading. That, the lineage and the documents must outlive the scope.
class Scope {
 public:
  // Applies the recipes, and those of their cases that hold. The keys of `overrides` take the place
  // of the config's.
  Scope(ConfigSection config, const Lineage& lineage, Reading& reading,
        std::vector<Local> locals = {}, JsonNode overrides = {});

  // The setting's value, unless it is computed. Not present if it is not set.
  JsonNode Find(std::string_view name) const;
  // The value of a name in "sizes".
  std::optional<int64_t> Computed(std::string_view name);

  // From 1 to `most`. Size requires it; OptionalSize takes "auto" for "not set".
  int64_t Size(std::string_view name, int64_t most = kMaxDimension);
  std::optional<int64_t> OptionalSize(std::string_view name, int64_t most = kMaxDimension);
  // From 0 to `most`; 0 if not set.
  int64_t Count(std::string_view name, int64_t most = kMaxDimension);
  // Whether it is set, and is neither false nor 0.
  bool Holds(std::string_view name);
  // Of a setting with "choices", the one that it names, or the first if it is not set.
  std::string_view Text(std::string_view name);

  // The items of a list, which a config may also spell as "3,4,5". None if it is not present.
  std::vector<int64_t> Numbers(const JsonNode& list);

  int64_t Evaluate(const Formula& formula);
  bool Holds(const Formula& formula);
  // Adds a local name, with the formula's value.
  void Bind(std::string_view name, const Formula& formula);

  // Fails with a message that names the setting's key and value.
  void Reject(std::string_view name, std::string_view problem);
  // Records an assumption, if the config leaves the setting to its default.
  void NoteIfDefaulted(std::string_view name);

  // What checkpoints call the module or tensor whose usual name is `usual`.
  std::string_view NameOf(std::string_view slot, std::string_view usual) const;
  void Rename(std::string_view slot, std::string_view name) { names_[slot] = name; }

  const ConfigSection& config() const { return config_; }
  Reading& reading() { return reading_; }
  std::vector<Local>& locals() { return locals_; }
  // The sections that apply, in order.
  std::span<const Section* const> sections() const { return sections_; }

 private:
  struct Binding {
    const JsonNode* value = nullptr;  // Fixed, or the default.
    const Names* keys = nullptr;      // Where the config has it, if not under its own name.
    const Names* choices = nullptr;
    const Formula* formula = nullptr;
    bool read = false;
    bool nullable = false;  // A null in the config means "not set", and not "take the default".
  };

  void Apply(const Section& section);
  bool Matches(std::string_view name, const JsonNode& wanted);
  Binding BindingOf(std::string_view name) const;
  const Local* FindLocal(std::string_view name) const;
  JsonNode AtKey(std::string_view key) const;
  JsonNode FindInConfig(std::string_view name, const Binding& binding) const;
  JsonNode Find(std::string_view name, const Binding& binding) const;
  std::optional<int64_t> Number(std::string_view name, int64_t least, int64_t most);
  int64_t Number(const JsonNode& value, int64_t least, int64_t most);

  // These evaluate terms, in evaluate.cc.
  bool Enter();
  int64_t Value(const Term& term);
  int64_t ValueOrZero(const Term& term);
  int64_t Compute(const Term& term);
  int64_t Arithmetic(const Term& term);
  int64_t Length(const Term& term);
  int64_t Item(const Term& term);
  int64_t Scale(const Term& term);
  int64_t Position(const Term& term);
  int64_t SumOfPrimes(const Term& term);
  bool Truth(const Term& term);

  ConfigSection config_;
  Reading& reading_;
  std::vector<Local> locals_;
  JsonNode overrides_;
  std::vector<const Section*> sections_;
  absl::flat_hash_map<std::string_view, Binding> bindings_;
  absl::flat_hash_map<std::string_view, std::string_view> names_;
  const Formula* formula_ = nullptr;  // The one being evaluated.
  int depth_ = 0;
};

// None if `value` is not present.
std::optional<Dtype> ReadDtype(const JsonNode& value, FirstError& errors);

}  // namespace blockfit::recipe

#endif  // BLOCKFIT_PLANNER_RECIPE_SCOPE_H_
