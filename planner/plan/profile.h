// The versions of an engine that are known.

#ifndef BLOCKFIT_PLANNER_PLAN_PROFILE_H_
#define BLOCKFIT_PLANNER_PLAN_PROFILE_H_

#include "planner/engine/profile.h"  // IWYU pragma: export
#include "planner/plan/request.h"    // IWYU pragma: export

#endif  // BLOCKFIT_PLANNER_PLAN_PROFILE_H_
