// The pages of a replica's cache.

#ifndef BLOCKFIT_PLANNER_PLAN_CACHE_LAYOUT_H_
#define BLOCKFIT_PLANNER_PLAN_CACHE_LAYOUT_H_

#include "planner/budget/pages.h"  // IWYU pragma: export

#endif  // BLOCKFIT_PLANNER_PLAN_CACHE_LAYOUT_H_
