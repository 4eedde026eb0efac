// What one Petals server takes, by its own flat budgets.

#ifndef BLOCKFIT_PLANNER_ENGINE_PETALS_SERVER_H_
#define BLOCKFIT_PLANNER_ENGINE_PETALS_SERVER_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "planner/budget/result.h"
#include "planner/engine/profile.h"
#include "planner/engine/setup.h"

namespace blockfit {

// The keys of configs/engines/petals.json that only Petals has.
struct PetalsRules {
  std::vector<std::string> families;  // The traits of those that it serves.
  std::string family_names;           // The built-in ones that have them, for a message.

  void ReadProfile(ProfileEntry& entry) {
    entry.Read("families", families);
    entry.Read("family_names", family_names);
  }
};

absl::StatusOr<PlanResult> PlanPetalsServer(const Setup& setup, const PetalsRules& rules);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_ENGINE_PETALS_SERVER_H_
