// Refusals that a pasted word gets before it is read.

#ifndef BLOCKFIT_PLANNER_PLAN_FLAG_CHECKS_H_
#define BLOCKFIT_PLANNER_PLAN_FLAG_CHECKS_H_

#include <string_view>

#include "absl/status/status.h"
#include "planner/plan/request.h"

namespace blockfit {

// Refuses a flag that copying has damaged: a typographic dash, a non-breaking space or a stray
// backslash would make it a value of the flag before, and the plan would silently go without it.
absl::Status CheckNotDamaged(std::string_view word);

// "--X is SGLang's flag, but the engine is vLLM", if another engine than `engine` has the flag.
absl::Status CheckNotAnotherEngines(std::string_view name, EngineKind engine);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_PLAN_FLAG_CHECKS_H_
