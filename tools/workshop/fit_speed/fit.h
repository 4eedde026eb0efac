// Finds the speed model's constants, by asking the planner's own model with candidates for them.

#ifndef BLOCKFIT_TOOLS_WORKSHOP_FIT_SPEED_FIT_H_
#define BLOCKFIT_TOOLS_WORKSHOP_FIT_SPEED_FIT_H_

#include <span>
#include <string_view>
#include <vector>

#include "planner/speed/constants.h"
#include "tools/workshop/fit_speed/points.h"

namespace blockfit {

// Minimizes the logarithms of the misses, with large ones counting only linearly, and holds each
// constant loosely to a usual value. The points of the source `without` are not used.
SpeedConstants FitSpeedConstants(std::span<const SpeedPoint> points, std::string_view without = "");

struct SpeedFit {
  SpeedConstants constants;  // From all points. The bands are from `held_out`.
  // For each point: under those, and under constants that were fitted without its source.
  std::vector<SpeedFigures> fitted;
  std::vector<SpeedFigures> held_out;
};

SpeedFit FitSpeedAndValidate(std::span<const SpeedPoint> points);

// The value that this share of `values` stays within; 0 if there are none.
double QuantileOf(std::vector<double> values, double share);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_WORKSHOP_FIT_SPEED_FIT_H_
