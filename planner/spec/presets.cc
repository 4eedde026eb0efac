#include "planner/spec/presets.h"

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "configs/presets/presets.h"
#include "quant/base/embedded_file.h"
#include "quant/base/names.h"

namespace blockfit {
namespace {

Preset PresetOf(const EmbeddedFile& file) { return {.name = file.name, .config = file.text}; }

// Each file starts with its Hub id, so that finding one parses none.
std::string_view FromHubId(std::string_view config) {
  return absl::StripPrefix(config, "{\n  \"_name_or_path\": \"");
}

}  // namespace

std::vector<Preset> Presets() {
  std::vector<Preset> presets;
  for (const EmbeddedFile& file : BuiltInPresets()) presets.push_back(PresetOf(file));
  return presets;
}

std::optional<Preset> FindPreset(std::string_view name) {
  const std::span<const EmbeddedFile> files = BuiltInPresets();
  auto file = std::ranges::lower_bound(files, name, {}, &EmbeddedFile::name);
  if (file != files.end() && file->name == name) return PresetOf(*file);
  file = std::ranges::find_if(
      files, [name](const EmbeddedFile& other) { return SameName(other.name, name); });
  return file == files.end() ? std::nullopt : std::optional(PresetOf(*file));
}

std::optional<Preset> FindPresetByHubId(std::string_view id) {
  for (const EmbeddedFile& file : BuiltInPresets()) {
    const std::string_view text = FromHubId(file.text);
    if (text.find('"') == id.size() && absl::StartsWithIgnoreCase(text, id)) return PresetOf(file);
  }
  return std::nullopt;
}

std::string HubIdOf(const Preset& preset) {
  const std::string_view text = FromHubId(preset.config);
  return std::string(text.substr(0, text.find('"')));
}

}  // namespace blockfit
