// The result of a plan.

#ifndef BLOCKFIT_PLANNER_PLAN_RESULT_H_
#define BLOCKFIT_PLANNER_PLAN_RESULT_H_

#include "planner/budget/result.h"  // IWYU pragma: export
#include "planner/plan/request.h"   // IWYU pragma: export

#endif  // BLOCKFIT_PLANNER_PLAN_RESULT_H_
