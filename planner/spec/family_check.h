// Finds the misspellings in a family file that reading it would pass over.

#ifndef BLOCKFIT_PLANNER_SPEC_FAMILY_CHECK_H_
#define BLOCKFIT_PLANNER_SPEC_FAMILY_CHECK_H_

#include "absl/status/status.h"
#include "planner/recipe/recipe.h"

namespace blockfit {

inline constexpr int kNewestFamilyVersion = 1;

// Checks the last recipe. Something must read each setting that it sets, set each that it reads,
// and use each part and name that it changes.
absl::Status CheckFamily(const recipe::Lineage& family);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_SPEC_FAMILY_CHECK_H_
