#include "planner/spec/presets.h"

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/match.h"
#include "configs/presets/presets.h"
#include "quant/base/embedded_file.h"
#include "quant/base/json.h"
#include "quant/base/names.h"

namespace blockfit {

std::vector<Preset> Presets() {
  std::vector<Preset> presets;
  for (const EmbeddedFile& file : BuiltInPresets()) {
    presets.push_back({.name = file.name, .config = file.text});
  }
  return presets;
}

std::optional<Preset> FindPreset(std::string_view name) {
  for (const Preset& preset : Presets()) {
    if (SameName(preset.name, name)) return preset;
  }
  return std::nullopt;
}

std::optional<Preset> FindPresetByHubId(std::string_view id) {
  for (const Preset& preset : Presets()) {
    if (absl::EqualsIgnoreCase(HubIdOf(preset), id)) return preset;
  }
  return std::nullopt;
}

std::string HubIdOf(const Preset& preset) {
  const JsonDocument config = JsonDocument::Parse(preset.config, "preset").value();
  return std::string(config.root()["_name_or_path"].String().value());
}

}  // namespace blockfit
