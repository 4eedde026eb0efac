// The flags of a pasted vLLM, SGLang or Petals command line.

#ifndef BLOCKFIT_PLANNER_PLAN_ENGINE_FLAGS_H_
#define BLOCKFIT_PLANNER_PLAN_ENGINE_FLAGS_H_

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "planner/model/model.h"
#include "planner/plan/request.h"

namespace blockfit {

// The engine that alone has one of the flags in `words`, if the default engine lacks it.
std::optional<EngineKind> EngineOfFlags(std::span<const std::string> words);

// Reads any NAME=VALUE words, and then flags with their values, into a request that is otherwise
// complete. Those that leave memory alone go to the launch command, and any other that is not
// modelled is refused by name. A typo gets the nearest of the engine's flags and `own_flags`, which
// have no dashes in front.
absl::Status ApplyEngineFlags(std::span<const std::string> words,
                              std::span<const std::string_view> own_flags, const Model& model,
                              PlanRequest& request);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_PLAN_ENGINE_FLAGS_H_
