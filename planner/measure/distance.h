#ifndef BLOCKFIT_PLANNER_MEASURE_DISTANCE_H_
#define BLOCKFIT_PLANNER_MEASURE_DISTANCE_H_

#include <cmath>

#include "absl/status/status.h"
#include "quant/cpu/buffers.h"

namespace blockfit {

// The relative distance of approximate values from exact ones, gathered piece by piece.
class Distance {
 public:
  // Both are on the host, and equally long. The result does not depend on `threads`.
  absl::Status Add(ConstValues exact, ConstValues approximate, int threads = 1);

  // |exact - approximate| / |exact| in the Euclidean norm.
  double Relative() const {
    return squared_error_ == 0 ? 0 : std::sqrt(squared_error_ / squared_norm_);
  }
  bool finite() const { return std::isfinite(squared_error_ + squared_norm_); }

 private:
  absl::Status AddPiece(ConstValues exact, ConstValues approximate);

  double squared_error_ = 0;
  double squared_norm_ = 0;
};

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_MEASURE_DISTANCE_H_
