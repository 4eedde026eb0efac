#ifndef BLOCKFIT_PLANNER_ENGINE_PETALS_PETALS_H_
#define BLOCKFIT_PLANNER_ENGINE_PETALS_PETALS_H_

#include "planner/engine/engine.h"

namespace blockfit {

const ServingEngine& PetalsEngine();

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_ENGINE_PETALS_PETALS_H_
