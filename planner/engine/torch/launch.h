// The parts of a launch command that vLLM and SGLang spell alike.

#ifndef BLOCKFIT_PLANNER_ENGINE_TORCH_LAUNCH_H_
#define BLOCKFIT_PLANNER_ENGINE_TORCH_LAUNCH_H_

#include <string>

#include "planner/engine/launch.h"
#include "planner/engine/setup.h"
#include "planner/engine/torch/rules.h"

namespace blockfit {

// Whether the format is one that the engine is not told to quantize to as it loads.
bool NeedsQuantizedCheckpoint(const PlanRequest& request);

// See ModelArgument.
std::string ServedModel(const Setup& setup);
// The pipeline, the dtype, the quantization, and what is left out.
void AddModelFlags(const Setup& setup, const TorchRules& rules, CommandWriter& command);
void AddCacheDtype(const Setup& setup, const TorchRules& rules, CommandWriter& command);
// Whether the command must say how a replica's nodes find each other: the user's own flags do not.
bool NeedsNodeFlags(const Setup& setup);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_ENGINE_TORCH_LAUNCH_H_
