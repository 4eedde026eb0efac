#include "planner/spec/presets.h"

#include <optional>
#include <string_view>
#include <vector>

#include "configs/presets/presets.h"
#include "quant/base/embedded_file.h"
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

}  // namespace blockfit
