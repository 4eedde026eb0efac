#ifndef BLOCKFIT_TESTS_PLANNER_FOOTPRINT_MODELS_H_
#define BLOCKFIT_TESTS_PLANNER_FOOTPRINT_MODELS_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "planner/footprint/size.h"
#include "planner/model/model.h"
#include "planner/spec/presets.h"

namespace blockfit {

// A preset's config with more members, which replace any of the same name.
inline std::string PresetWith(std::string_view name, std::string_view members = {}) {
  const std::string_view config = FindPreset(name).value_or(Preset{}).config;
  if (members.empty()) return std::string(config);
  return absl::StrCat(config.substr(0, config.rfind('}')), ",", members, "}");
}

inline absl::StatusOr<SizeResult> SizeOf(std::string_view config, const SizeRequest& request = {}) {
  const absl::StatusOr<Model> model = Model::FromConfig(config, "config.json");
  if (!model.ok()) return model.status();
  return Size(*model, request);
}

}  // namespace blockfit

#endif  // BLOCKFIT_TESTS_PLANNER_FOOTPRINT_MODELS_H_
