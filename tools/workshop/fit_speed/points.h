// Published benchmarks, each with the plan of its set-up.

#ifndef BLOCKFIT_TOOLS_WORKSHOP_FIT_SPEED_POINTS_H_
#define BLOCKFIT_TOOLS_WORKSHOP_FIT_SPEED_POINTS_H_

#include <array>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "planner/plan/request.h"
#include "planner/plan/result.h"
#include "planner/speed/constants.h"

namespace blockfit {

// Milliseconds per token, output tokens a second, and milliseconds to the first token.
using SpeedFigures = std::array<double, 3>;

struct SpeedPoint {
  // 0 for each figure if the plan has no room to run.
  SpeedFigures Predict(const SpeedConstants& constants) const;

  std::string source;      // Who measured it.
  std::string deployment;  // Equal for one server under other loads.
  PlanRequest request;
  PlanResult plan;
  SpeedFigures observed = {};  // 0 where the source gives none.
};

// Reads JSON lines, whose configs are folders below `root`. Dated points are left out, and so are
// those of engines that have no profile.
absl::StatusOr<std::vector<SpeedPoint>> ReadSpeedPoints(const std::string& path,
                                                        const std::string& root);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_WORKSHOP_FIT_SPEED_POINTS_H_
