// What calibrating on one start-up does for the plans of that model's others.

#ifndef BLOCKFIT_TOOLS_WORKSHOP_FIT_GAINS_H_
#define BLOCKFIT_TOOLS_WORKSHOP_FIT_GAINS_H_

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/workshop/fit/runs.h"

namespace blockfit {

struct Gain {
  const LoggedRun* calibrated_on = nullptr;
  const LoggedRun* planned = nullptr;
  // Predicted over logged concurrency, less 1, without and with the profile.
  double before = 0;
  double after = 0;
};

// One for each ordered pair of runs with the same model, GPU and engine version.
absl::StatusOr<std::vector<Gain>> CalibrationGains(std::span<const LoggedRun> runs);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_WORKSHOP_FIT_GAINS_H_
