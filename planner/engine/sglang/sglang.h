#ifndef BLOCKFIT_PLANNER_ENGINE_SGLANG_SGLANG_H_
#define BLOCKFIT_PLANNER_ENGINE_SGLANG_SGLANG_H_

#include "planner/engine/engine.h"

namespace blockfit {

const ServingEngine& SglangEngine();

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_ENGINE_SGLANG_SGLANG_H_
