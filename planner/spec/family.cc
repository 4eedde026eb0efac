#include "planner/spec/family.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "configs/families/families.h"
#include "planner/inventory/inventory.h"
#include "planner/inventory/traits.h"
#include "planner/spec/family_check.h"
#include "quant/base/embedded_file.h"
#include "quant/base/json.h"
#include "quant/base/names.h"
#include "quant/base/status_macros.h"

namespace blockfit {
namespace {

// The ancestor of every text family. It is no model type, since it has no dimensions.
constexpr std::string_view kRootFamily = "decoder";

const EmbeddedFile* FindBuiltIn(std::string_view name) {
  const std::span<const EmbeddedFile> files = BuiltInFamilies();
  const auto found = std::ranges::lower_bound(files, name, {}, &EmbeddedFile::name);
  return found != files.end() && found->name == name ? &*found : nullptr;
}

// A built-in family's ancestors are always built in, whatever a user has replaced.
absl::StatusOr<Family> LoadBuiltIn(const EmbeddedFile& file) {
  ASSIGN_OR_RETURN(JsonDocument entry,
                   JsonDocument::Parse(file.text, absl::StrCat("family ", file.name)));
  Family family;
  if (const JsonNode parent = entry.root()["parent"]; parent.present()) {
    ASSIGN_OR_RETURN(const std::string_view name, parent.String());
    const EmbeddedFile* parent_file = FindBuiltIn(name);
    if (parent_file == nullptr) return parent.Error("no such family", absl::StatusCode::kInternal);
    ASSIGN_OR_RETURN(family, LoadBuiltIn(*parent_file));
  }
  family.entries.push_back(std::move(entry));
  return family;
}

absl::StatusOr<LoaderTraits> ReadLoader(const JsonNode& entry) {
  LoaderTraits loader;
  ASSIGN_OR_RETURN(loader.auto_class, entry["auto_class"].StringOr("AutoModelForCausalLM"));
  ASSIGN_OR_RETURN(loader.cannot_quantize, entry["cannot_quantize"].StringOr(""));
  ASSIGN_OR_RETURN(loader.cannot_offload, entry["cannot_offload"].StringOr(""));
  ASSIGN_OR_RETURN(loader.cannot_rebuild, entry["cannot_rebuild"].StringOr(""));
  const JsonNode renames = entry["rename"];
  for (size_t i = 0; i < renames.size(); ++i) {
    auto& [from, to] = loader.renames.emplace_back();
    ASSIGN_OR_RETURN(from, renames[i][size_t{0}].String());
    ASSIGN_OR_RETURN(to, renames[i][size_t{1}].String());
  }
  return loader;
}

}  // namespace

JsonNode Family::Inherited(std::string_view key) const {
  for (const JsonDocument& entry : std::views::reverse(entries)) {
    if (JsonNode value = entry.root()[key]; value.present()) return value;
  }
  return {};
}

absl::Status Family::ReadTraits(Inventory& inventory) const {
  std::vector<JsonDocument> sources = replaced.empty() ? entries : replaced;
  if (!replaced.empty()) sources.push_back(entries.back());
  JsonNode loader;
  for (const JsonDocument& source : sources) {
    if (source.root()["loader"].present()) loader = source.root()["loader"];
    if (!source.root()["traits"].present()) continue;
    ASSIGN_OR_RETURN(const auto traits, source.root()["traits"].Members());
    for (const auto& [trait, value] : traits) {
      std::erase(inventory.traits, trait);
      ASSIGN_OR_RETURN(const bool has, value.Bool());
      if (has) inventory.traits.emplace_back(trait);
    }
  }
  if (loader.is_object()) {
    ASSIGN_OR_RETURN(inventory.loader, ReadLoader(loader));
  }
  return absl::OkStatus();
}

absl::Status FamilyCatalog::Add(const JsonDocument& file) {
  const JsonNode root = file.root();
  RETURN_IF_ERROR(CheckFamilyEntry(root));
  ASSIGN_OR_RETURN(const std::string_view model_type, root["model_type"].String());
  Family family;
  if (root["parent"].present() || !root["text"].present()) {
    ASSIGN_OR_RETURN(family, FindParent(root["parent"]));
  }
  family.entries.push_back(file);
  family.replaced.clear();
  if (const EmbeddedFile* built_in = FindBuiltIn(model_type)) {
    ASSIGN_OR_RETURN(Family original, LoadBuiltIn(*built_in));
    family.replaced = std::move(original.entries);
  }
  RETURN_IF_ERROR(CheckFamilySettings(family));
  added_.push_back({.model_type = std::string(model_type), .family = std::move(family)});
  return absl::OkStatus();
}

absl::StatusOr<Family> FamilyCatalog::FindParent(const JsonNode& name) const {
  ASSIGN_OR_RETURN(const std::string_view text, name.String());
  return text == kRootFamily ? LoadBuiltIn(*FindBuiltIn(kRootFamily)) : Find(name);
}

absl::StatusOr<Family> FamilyCatalog::Find(const JsonNode& model_type) const {
  ASSIGN_OR_RETURN(const std::string_view name, model_type.String());
  for (const Added& added : std::views::reverse(added_)) {
    if (added.model_type == name) return added.family;
  }
  if (const EmbeddedFile* file = FindBuiltIn(name); file != nullptr && name != kRootFamily) {
    return LoadBuiltIn(*file);
  }
  const std::optional<std::string_view> nearest = NearestName(name, ModelTypes());
  return model_type.Error(
      absl::StrCat("no such family",
                   nearest ? absl::StrCat(" (the nearest is ", *nearest, ")") : "",
                   "; `blockfit list families` shows those built in, and --family FILE adds one"),
      absl::StatusCode::kNotFound);
}

std::vector<std::string_view> FamilyCatalog::ModelTypes() const {
  std::vector<std::string_view> types;
  for (const EmbeddedFile& file : BuiltInFamilies()) {
    if (file.name != kRootFamily) types.push_back(file.name);
  }
  for (const Added& added : added_) types.emplace_back(added.model_type);
  std::ranges::sort(types);
  types.erase(std::ranges::unique(types).begin(), types.end());
  return types;
}

}  // namespace blockfit
