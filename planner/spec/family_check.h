// Finds misspelt keys in a family file, which reading would otherwise pass over.

#ifndef BLOCKFIT_PLANNER_SPEC_FAMILY_CHECK_H_
#define BLOCKFIT_PLANNER_SPEC_FAMILY_CHECK_H_

#include "absl/status/status.h"
#include "planner/spec/family.h"
#include "quant/base/json.h"

namespace blockfit {

// The entry's structure and name slots.
absl::Status CheckFamilyEntry(const JsonNode& entry);

// That each setting of the family's last entry is read by something, and each that it mentions is
// set by something.
absl::Status CheckFamilySettings(const Family& family);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_SPEC_FAMILY_CHECK_H_
