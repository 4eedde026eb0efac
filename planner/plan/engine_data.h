// The files of configs/engines.

#ifndef BLOCKFIT_PLANNER_PLAN_ENGINE_DATA_H_
#define BLOCKFIT_PLANNER_PLAN_ENGINE_DATA_H_

#include <algorithm>
#include <string>
#include <string_view>

#include "configs/engines/engines.h"
#include "quant/base/json.h"

namespace blockfit {

// `name` must be one of them, without its extension.
inline JsonDocument EngineData(std::string_view name) {
  const auto file = std::ranges::find(EngineFiles(), name, &EmbeddedFile::name);
  return JsonDocument::Parse(file->text, std::string(name)).value();
}

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_PLAN_ENGINE_DATA_H_
