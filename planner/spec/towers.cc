#include "planner/spec/towers.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "planner/inventory/inventory.h"
#include "planner/inventory/tensor_vocabulary.h"
#include "planner/recipe/config_section.h"
#include "planner/recipe/recipe.h"
#include "planner/recipe/scope.h"
#include "planner/recipe/write_part.h"
#include "planner/spec/heads.h"
#include "quant/base/embedded_file.h"
#include "quant/base/json.h"
#include "quant/base/limits.h"
#include "quant/base/names.h"
#include "quant/base/status_macros.h"

namespace blockfit {
namespace {

using recipe::Lineage;
using recipe::RecipeKind;

TowerKind KindOf(const Lineage& tower, recipe::Reading& reading) {
  const JsonNode kind = tower.Inherited("kind");
  return kind.present() ? reading.Choose(kind, "kind", kTowerKinds) : TowerKind::kVision;
}

// The first of the tower's places that the config has.
JsonNode SectionOf(const Lineage& tower, const JsonNode& config, recipe::Reading& reading) {
  const bool audio = KindOf(tower, reading) == TowerKind::kAudio;
  JsonNode section = config[audio ? "audio_config" : "vision_config"];
  for (const JsonNode& path : reading.Items(tower.Inherited("section"))) {
    section = recipe::AtPath(config, reading.Take(path.String()));
    if (section.present()) break;
  }
  return section;
}

// `entry` is the name of a built-in tower, or one written in place.
absl::StatusOr<recipe::RecipePtr> FindTower(const JsonNode& entry) {
  if (!entry.is_string()) return ReadRecipe(RecipeKind::kTower, entry);
  ASSIGN_OR_RETURN(recipe::RecipePtr tower, FindBuiltIn(RecipeKind::kTower, *entry.String()));
  if (tower != nullptr) return tower;
  recipe::Names known;
  for (const EmbeddedFile& file : BuiltInFiles(RecipeKind::kTower)) known.push_back(file.name);
  return entry.Locate(UnknownNameError("tower", *entry.String(), known));
}

// Of "parents", the config chooses one by its model_type. The first is the default.
absl::StatusOr<JsonNode> ParentOf(const JsonNode& tower, const JsonNode& model_type) {
  if (!tower["parents"].present()) return tower["parent"];
  ASSIGN_OR_RETURN(const std::vector<JsonNode> parents, tower["parents"].Items());
  for (const JsonNode& parent : parents) {
    if (!model_type.present() || model_type.String() == parent.String()) return parent;
  }
  return model_type.Error(
      absl::StrCat("this encoder is not modelled; these are: ", tower["parents"].Serialize()),
      absl::StatusCode::kUnimplemented);
}

Lineage ReadLineage(JsonNode entry, const JsonNode& config, recipe::Reading& reading) {
  Lineage tower;
  if (!entry.present()) reading.Fail(entry.Error("expected a tower, or the name of one"));
  while (entry.present() && reading.ok()) {
    const recipe::RecipePtr own = reading.Take(FindTower(entry));
    if (own == nullptr) break;
    tower.recipes.insert(tower.recipes.begin(), own);
    const JsonNode section = SectionOf(tower, config, reading);
    entry = reading.Take(ParentOf(own->own.source, section["model_type"]));
  }
  return tower;
}

// Keys that change the tensors in ways that are not modelled must have one value, or be absent.
void CheckRequired(const Lineage& tower, const JsonNode& section, recipe::Reading& reading) {
  for (const recipe::RecipePtr& ancestor : tower.recipes) {
    for (const auto& [key, value] : reading.Members(ancestor->own.source["requires"])) {
      if (!section[key].present() || section[key].Serialize() == value.Serialize()) continue;
      reading.Fail(section[key].Error(absl::StrCat("only ", value.Serialize(), " is modelled"),
                                      absl::StatusCode::kUnimplemented));
      return;
    }
  }
}

void AddTower(const Lineage& tower, const JsonNode& config, const HeadClass& head,
              recipe::Reading& reading, Inventory& inventory) {
  const JsonNode section = SectionOf(tower, config, reading);
  if (section.present() && !section.is_object()) reading.Fail(section.Error("expected an object"));
  if (reading.Take(tower.Inherited("optional").BoolOr(false)) && !section.present()) return;
  CheckRequired(tower, section, reading);

  recipe::Scope scope({.keys = section, .top = config, .open = true}, tower, reading,
                      {{"text_hidden_size", inventory.hidden_size}, head.AsLocal()});
  const auto size = [&](std::string_view name, int64_t least) {
    return std::max(scope.Computed(name).value_or(least), least);
  };
  TowerInventory built = {.kind = KindOf(tower, reading),
                          .hidden_size = size("width", 0),
                          .heads = size("heads", 1),
                          .patches_per_token = size("patches_per_token", 1),
                          .max_item_tokens = size("max_item_tokens", 0),
                          .injections = size("injections", 0)};
  if (built.hidden_size > 0) scope.locals().push_back({"width", built.hidden_size});
  BlockInventory written;
  WritePart("encoder", scope, written, reading.Take(tower.Inherited("prefix").StringOr("")));
  WritePart("projector", scope, written);
  if (written.tensors.empty()) return;
  if (scope.Holds("replicated")) {
    for (TensorSpec& tensor : written.tensors) tensor.shard_axis.reset();
  }
  // The stages of a generator are one part of the model.
  std::vector<TowerInventory>& towers = inventory.towers;
  if (built.kind != TowerKind::kGenerator || towers.empty() || towers.back().kind != built.kind) {
    towers.push_back(std::move(built));
  }
  std::ranges::move(written.tensors, std::back_inserter(towers.back().tensors));
}

}  // namespace

void AddTowers(const Lineage& family, const JsonNode& config, recipe::Reading& reading,
               Inventory& inventory) {
  const JsonNode entries = family.Inherited("towers");
  if (std::cmp_greater(entries.size(), kMaxTowers)) {
    reading.Fail(entries.Error(absl::StrCat("the limit is ", kMaxTowers, " towers")));
  }
  for (const JsonNode& entry : reading.Items(entries)) {
    const HeadClass head = ReadHeadClass(config, family, reading);
    if (reading.ok())
      AddTower(ReadLineage(entry, config, reading), config, head, reading, inventory);
  }
}

}  // namespace blockfit
