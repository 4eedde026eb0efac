// The terms that PlanWithTerms takes.

#ifndef BLOCKFIT_PLANNER_PLAN_FITTED_TERMS_H_
#define BLOCKFIT_PLANNER_PLAN_FITTED_TERMS_H_

#include "planner/engine/torch/fitted_terms.h"  // IWYU pragma: export

#endif  // BLOCKFIT_PLANNER_PLAN_FITTED_TERMS_H_
