#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_join.h"
#include "boost/json.hpp"
#include "fmt/format.h"
#include "planner/inventory/inventory.h"
#include "planner/spec/build_inventory.h"
#include "planner/spec/family.h"
#include "planner/spec/presets.h"
#include "quant/base/json.h"
#include "quant/base/status_macros.h"
#include "quant/base/units.h"
#include "tools/api/list/listing.h"
#include "tools/api/question.h"
#include "tools/report/document.h"

namespace blockfit {

absl::StatusOr<Listing> ListPresets() {
  constexpr auto kLeft = report::Table::Align::kLeft;
  Listing listing;
  report::Table table = {.columns = {{"Preset", kLeft},
                                     {"Family", kLeft},
                                     {"Parameters"},
                                     {"Blocks"},
                                     {"Context"},
                                     {"Hub id", kLeft}}};
  for (const Preset& preset : Presets()) {
    const std::string name(preset.name);
    ASSIGN_OR_RETURN(const JsonDocument config, JsonDocument::Parse(preset.config, name));
    ASSIGN_OR_RETURN(const std::string_view hub_id, config.root()["_name_or_path"].String());
    ASSIGN_OR_RETURN(const Inventory model, BuildInventory(config.root()));
    const int64_t parameters = CountParameters(model);
    listing.items.push_back({{"name", name},
                             {"hub_id", hub_id},
                             {"model_type", model.model_type},
                             {"parameters", parameters},
                             {"blocks", model.num_blocks()},
                             {"max_context", OrNull(model.max_context)}});
    table.rows.push_back({.cells = {name, model.model_type,
                                    fmt::format("{:.1f} B", static_cast<double>(parameters) / 1e9),
                                    FormatCount(model.num_blocks()),
                                    model.max_context ? FormatCount(*model.max_context) : "any",
                                    std::string(hub_id)}});
  }
  listing.document.Add(report::Heading{"Presets"});
  listing.document.Add(std::move(table));
  return listing;
}

absl::StatusOr<Listing> ListFamilies() {
  Listing listing;
  const FamilyCatalog catalog;
  const std::vector<std::string_view> types = catalog.ModelTypes();
  for (const std::string_view type : types) listing.items.emplace_back(type);
  listing.document.Add(report::Heading{"Families"});
  listing.document.Add(report::Paragraph{absl::StrJoin(types, ", ")});
  listing.document.Add(report::Paragraph{
      .text = "These are values of model_type in config.json. --family FILE adds another.",
      .tone = report::Tone::kMuted});
  return listing;
}

}  // namespace blockfit
