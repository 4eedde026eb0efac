#include "planner/towers/towers.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "configs/towers/towers.h"
#include "planner/inventory/inventory.h"
#include "planner/towers/dimensions.h"
#include "planner/towers/modules.h"
#include "quant/base/embedded_file.h"
#include "quant/base/json.h"
#include "quant/base/limits.h"
#include "quant/base/names.h"
#include "quant/base/status_macros.h"

namespace blockfit {
namespace {

constexpr Named<TowerKind> kKinds[] = {{"vision", TowerKind::kVision},
                                       {"audio", TowerKind::kAudio}};

// A tower's entry and then its ancestors'.
class Lineage {
 public:
  absl::Status Read(JsonNode entry, const JsonNode& config) {
    while (entry.present()) {
      if (entry.is_string()) {
        ASSIGN_OR_RETURN(entry, ParseBuiltIn(entry));
      }
      RETURN_IF_ERROR(
          entry.CheckKeys({"version", "about", "parent", "parents", "kind", "optional", "requires",
                           "defaults", "when_absent", "sizes", "prefix", "encoder", "projector"}));
      entries_.push_back(entry);
      ASSIGN_OR_RETURN(const TowerKind kind, Kind());
      section_ = config[kind == TowerKind::kAudio ? "audio_config" : "vision_config"];
      ASSIGN_OR_RETURN(entry, Parent(entry));
    }
    return absl::OkStatus();
  }

  JsonNode Inherited(std::string_view key) const {
    for (const JsonNode& entry : entries_) {
      if (entry[key].present()) return entry[key];
    }
    return {};
  }

  absl::StatusOr<TowerKind> Kind() const {
    const JsonNode kind = Inherited("kind");
    if (!kind.present()) return TowerKind::kVision;
    return kind.Parse([](std::string_view name) { return ParseName(kKinds, "kind", name); });
  }

  const JsonNode& section() const { return section_; }
  auto oldest_first() const { return std::views::reverse(entries_); }

 private:
  absl::StatusOr<JsonNode> ParseBuiltIn(const JsonNode& name) {
    ASSIGN_OR_RETURN(const std::string_view wanted, name.String());
    std::vector<std::string_view> known;
    for (const EmbeddedFile& file : BuiltInTowers()) {
      if (file.name == wanted) {
        ASSIGN_OR_RETURN(JsonDocument document,
                         JsonDocument::Parse(file.text, absl::StrCat("tower ", file.name)));
        return documents_.emplace_back(std::move(document)).root();
      }
      known.push_back(file.name);
    }
    return name.Locate(UnknownNameError("tower", wanted, known));
  }

  // Of "parents", the config chooses one by its model_type. The first is the default.
  absl::StatusOr<JsonNode> Parent(const JsonNode& entry) const {
    if (!entry["parents"].present()) return entry["parent"];
    ASSIGN_OR_RETURN(const std::vector<JsonNode> parents, entry["parents"].Items());
    const JsonNode model_type = section_["model_type"];
    for (const JsonNode& parent : parents) {
      if (!model_type.present() || model_type.String() == parent.String()) return parent;
    }
    return model_type.Error(
        absl::StrCat("this encoder is not modelled; these are: ", entry["parents"].Serialize()),
        absl::StatusCode::kUnimplemented);
  }

  std::vector<JsonDocument> documents_;
  std::vector<JsonNode> entries_;
  JsonNode section_;
};

// Keys that change the tensors in ways that are not modelled must have one value, or be absent.
absl::Status CheckRequired(const JsonNode& required, const JsonNode& section) {
  if (!required.present()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const auto members, required.Members());
  for (const auto& [key, value] : members) {
    if (section[key].present() && section[key].Serialize() != value.Serialize()) {
      return section[key].Error(absl::StrCat("only ", value.Serialize(), " is modelled"),
                                absl::StatusCode::kUnimplemented);
    }
  }
  return absl::OkStatus();
}

absl::Status ReadGeometry(Dimensions& dimensions, TowerInventory& tower) {
  ASSIGN_OR_RETURN(tower.hidden_size, dimensions.DefinedOr("width", 0));
  ASSIGN_OR_RETURN(tower.heads, dimensions.DefinedOr("heads", 1));
  ASSIGN_OR_RETURN(tower.patches_per_token, dimensions.DefinedOr("patches_per_token", 1));
  ASSIGN_OR_RETURN(tower.max_item_tokens, dimensions.DefinedOr("max_item_tokens", 0));
  tower.heads = std::max<int64_t>(tower.heads, 1);
  tower.patches_per_token = std::max<int64_t>(tower.patches_per_token, 1);
  return absl::OkStatus();
}

absl::StatusOr<std::optional<TowerInventory>> BuildTower(const JsonNode& entry,
                                                         const JsonNode& config,
                                                         int64_t text_hidden_size,
                                                         Defaulted& defaulted) {
  Lineage lineage;
  RETURN_IF_ERROR(lineage.Read(entry, config));
  const JsonNode& section = lineage.section();
  if (section.present() && !section.is_object()) return section.Error("expected an object");
  ASSIGN_OR_RETURN(const bool optional, lineage.Inherited("optional").BoolOr(false));
  if (optional && !section.present()) return std::nullopt;

  Dimensions dimensions(config, section, text_hidden_size);
  for (const JsonNode& ancestor : lineage.oldest_first()) {
    RETURN_IF_ERROR(CheckRequired(ancestor["requires"], section));
    RETURN_IF_ERROR(dimensions.SetDefaults(ancestor["defaults"]));
    if (!section.present()) RETURN_IF_ERROR(dimensions.SetDefaults(ancestor["when_absent"]));
    RETURN_IF_ERROR(dimensions.Define(ancestor["sizes"]));
  }
  TowerInventory tower;
  ASSIGN_OR_RETURN(tower.kind, lineage.Kind());
  RETURN_IF_ERROR(ReadGeometry(dimensions, tower));
  ASSIGN_OR_RETURN(const std::string_view prefix, lineage.Inherited("prefix").StringOr(""));
  for (const JsonNode& ancestor : lineage.oldest_first()) {
    RETURN_IF_ERROR(AddModules(ancestor["encoder"], prefix, dimensions, tower.tensors));
  }
  RETURN_IF_ERROR(AddModules(lineage.Inherited("projector"), "", dimensions, tower.tensors));
  defaulted.merge(dimensions.defaulted());
  return tower;
}

}  // namespace

absl::StatusOr<std::vector<TowerInventory>> BuildTowers(const JsonNode& entries,
                                                        const JsonNode& config,
                                                        int64_t text_hidden_size,
                                                        Defaulted& defaulted) {
  std::vector<TowerInventory> towers;
  if (!entries.present()) return towers;
  ASSIGN_OR_RETURN(const std::vector<JsonNode> items, entries.Items());
  if (std::ssize(items) > kMaxTowers) {
    return entries.Error(absl::StrCat("the limit is ", kMaxTowers, " towers"));
  }
  for (const JsonNode& entry : items) {
    if (!entry.present()) return entry.Error("expected a tower, or the name of one");
    ASSIGN_OR_RETURN(std::optional<TowerInventory> tower,
                     BuildTower(entry, config, text_hidden_size, defaulted));
    if (tower) towers.push_back(*std::move(tower));
  }
  return towers;
}

}  // namespace blockfit
