#ifndef BLOCKFIT_PLANNER_ENGINE_VLLM_VLLM_H_
#define BLOCKFIT_PLANNER_ENGINE_VLLM_VLLM_H_

#include "planner/engine/engine.h"

namespace blockfit {

const ServingEngine& VllmEngine();

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_ENGINE_VLLM_VLLM_H_
