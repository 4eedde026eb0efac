// Configs of well-known models, built in.

#ifndef BLOCKFIT_PLANNER_SPEC_PRESETS_H_
#define BLOCKFIT_PLANNER_SPEC_PRESETS_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace blockfit {

struct Preset {
  std::string_view name;    // "llama-3.1-70b"
  std::string_view config;  // The text of a config.json, with the Hub id as its `_name_or_path`.
};

// Sorted by name.
std::vector<Preset> Presets();

// These take any letter case.
std::optional<Preset> FindPreset(std::string_view name);
std::optional<Preset> FindPresetByHubId(std::string_view id);

// "meta-llama/Llama-3.1-70B-Instruct".
std::string HubIdOf(const Preset& preset);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_SPEC_PRESETS_H_
