#include "planner/spec/family.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "planner/inventory/inventory.h"
#include "planner/inventory/traits.h"
#include "planner/recipe/first_error.h"
#include "planner/recipe/recipe.h"
#include "planner/spec/family_check.h"
#include "quant/base/embedded_file.h"
#include "quant/base/json.h"
#include "quant/base/names.h"
#include "quant/base/status_macros.h"

namespace blockfit {
namespace {

using recipe::RecipeKind;

// The ancestor of every text family. It is no model type, since it has no dimensions.
constexpr std::string_view kRootFamily = "decoder";
// Reads Mistral's params.json, which names neither a type nor a class.
constexpr std::string_view kMistralParams = "mistral_params";

// It has no recipes if there is no such family. A built-in family's ancestors are always built in,
// whatever a user has replaced.
absl::StatusOr<Family> LoadBuiltIn(std::string_view name) {
  ASSIGN_OR_RETURN(recipe::RecipePtr own, FindBuiltIn(RecipeKind::kFamily, name));
  if (own == nullptr) return Family();
  ASSIGN_OR_RETURN(const std::string_view parent, own->own.source["parent"].StringOr(""));
  ASSIGN_OR_RETURN(Family family, LoadBuiltIn(parent));
  family.recipes.push_back(std::move(own));
  return family;
}

LoaderTraits ReadLoader(const JsonNode& entry, recipe::FirstError& errors) {
  const auto text = [&](const JsonNode& node, std::string_view fallback = "") {
    return std::string(errors.Take(node.StringOr(fallback)));
  };
  LoaderTraits loader = {.auto_class = text(entry["auto_class"], "AutoModelForCausalLM"),
                         .cannot_quantize = text(entry["cannot_quantize"]),
                         .cannot_offload = text(entry["cannot_offload"]),
                         .cannot_rebuild = text(entry["cannot_rebuild"])};
  for (const JsonNode& pair : errors.Items(entry["rename"])) {
    loader.renames.emplace_back(text(pair[size_t{0}]), text(pair[1]));
  }
  return loader;
}

}  // namespace

absl::Status Family::ReadTraits(Inventory& inventory) const {
  Lineage sources = {replaced.empty() ? recipes : replaced};
  if (!replaced.empty()) sources.recipes.push_back(recipes.back());
  recipe::FirstError errors;
  for (const recipe::RecipePtr& source : sources.recipes) {
    for (const auto& [trait, value] : errors.Members(source->own.source["traits"])) {
      std::erase(inventory.traits, trait);
      if (errors.Take(value.Bool())) inventory.traits.emplace_back(trait);
    }
  }
  const JsonNode loader = sources.Inherited("loader");
  if (loader.is_object()) inventory.loader = ReadLoader(loader, errors);
  return errors.status();
}

absl::Status FamilyCatalog::Add(const JsonDocument& file) {
  const JsonNode root = file.root();
  RETURN_IF_ERROR(root.Version(kNewestFamilyVersion).status());
  ASSIGN_OR_RETURN(recipe::RecipePtr own, ReadRecipe(RecipeKind::kFamily, root, file));
  ASSIGN_OR_RETURN(const std::string_view model_type, root["model_type"].String());
  Family family;
  if (root["parent"].present() || !root["text"].present()) {
    ASSIGN_OR_RETURN(const std::string_view parent, root["parent"].String());
    ASSIGN_OR_RETURN(family, parent == kRootFamily ? LoadBuiltIn(parent) : Find(root["parent"]));
  }
  family.recipes.push_back(std::move(own));
  ASSIGN_OR_RETURN(Family original, LoadBuiltIn(model_type));
  family.replaced = std::move(original.recipes);
  RETURN_IF_ERROR(CheckFamily(family));
  added_.push_back({.model_type = std::string(model_type), .family = std::move(family)});
  return absl::OkStatus();
}

const Family* FamilyCatalog::FindAdded(std::string_view name) const {
  for (const Added& added : std::views::reverse(added_)) {
    if (added.model_type == name) return &added.family;
  }
  return nullptr;
}

absl::StatusOr<Family> FamilyCatalog::FindFor(const JsonNode& config) const {
  const JsonNode type = config["model_type"];
  const std::string_view class_name = config["architectures"][size_t{0}].String().value_or("");
  const std::string_view type_name = type.String().value_or("");
  for (const std::string_view name : {class_name, type_name}) {
    if (const Family* added = FindAdded(name); added != nullptr && !name.empty()) return *added;
  }
  const bool native = !type.present() && config["dim"].present() && config["n_layers"].present();
  absl::StatusOr<Family> family = LoadBuiltIn(native ? kMistralParams : class_name);
  return family.ok() && family->recipes.empty() ? Find(type) : family;
}

absl::StatusOr<Family> FamilyCatalog::Find(const JsonNode& model_type) const {
  ASSIGN_OR_RETURN(const std::string_view name, model_type.String());
  if (const Family* added = FindAdded(name)) return *added;
  ASSIGN_OR_RETURN(Family family, LoadBuiltIn(name));
  if (!family.recipes.empty() && name != kRootFamily) return family;
  const std::optional<std::string_view> nearest = NearestName(name, ModelTypes());
  return model_type.Error(
      absl::StrCat("no such family",
                   nearest ? absl::StrCat(" (the nearest is ", *nearest, ")") : "",
                   "; `blockfit list families` shows those built in, and --family FILE adds one"),
      absl::StatusCode::kNotFound);
}

std::vector<std::string_view> FamilyCatalog::ModelTypes() const {
  std::vector<std::string_view> types;
  for (const EmbeddedFile& file : BuiltInFiles(RecipeKind::kFamily)) {
    if (file.name != kRootFamily) types.push_back(file.name);
  }
  for (const Added& added : added_) types.emplace_back(added.model_type);
  std::ranges::sort(types);
  types.erase(std::ranges::unique(types).begin(), types.end());
  return types;
}

}  // namespace blockfit
