// The request of a plan, and the names of engines.

#ifndef BLOCKFIT_PLANNER_PLAN_REQUEST_H_
#define BLOCKFIT_PLANNER_PLAN_REQUEST_H_

#include "planner/budget/request.h"   // IWYU pragma: export
#include "planner/engine/registry.h"  // IWYU pragma: export

#endif  // BLOCKFIT_PLANNER_PLAN_REQUEST_H_
