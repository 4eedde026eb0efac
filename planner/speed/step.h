// How long one step of an engine takes.

#ifndef BLOCKFIT_PLANNER_SPEED_STEP_H_
#define BLOCKFIT_PLANNER_SPEED_STEP_H_

#include <array>
#include <cstddef>

#include "planner/budget/result.h"
#include "planner/speed/constants.h"
#include "planner/speed/work.h"

namespace blockfit {

// What one scheduler puts in a step. Counts may be means, and so need not be whole.
struct Batch {
  double decodes = 0;
  double decode_context = 0;  // The mean length of those requests.
  double prompt_tokens = 0;
  double prompt_context = 0;  // The mean position of those tokens.
  double prompt_groups = 1;   // The share of attention groups that have prompt tokens too.
};

// Seconds, by what each kernel waits for most: the first four of SpeedBinding.
struct StepTime {
  double& operator[](SpeedBinding binding) { return parts[static_cast<size_t>(binding)]; }
  double total() const { return parts[0] + parts[1] + parts[2] + parts[3]; }

  std::array<double, 4> parts = {};
};

class StepModel {
 public:
  // Keeps references to `work` and `constants`. `scale` is a calibration's.
  StepModel(const ReplicaWork& work, const SpeedConstants& constants, double acceptance,
            double scale);

  // One batch's way through all stages.
  StepTime Time(const Batch& batch) const;
  // The tokens that a step gives each decoding request: more than one with speculation.
  double tokens_per_step() const { return tokens_per_step_; }
  // Before a request reaches the scheduler.
  double front_end() const { return constants_.front_end_ms / 1e3; }
  // The batches that a pipeline has under way at once, if there are requests enough.
  double lanes() const { return 1 + (work_.stages - 1) * constants_.pipeline_overlap; }

 private:
  void AddExperts(double tokens, StepTime& time) const;
  double Products(const MatrixWork& matrices) const;

  const ReplicaWork& work_;
  const SpeedConstants& constants_;
  double scale_;
  double tokens_per_step_ = 1;
  double log_missed_;       // Of the chance that one token passes an expert by.
  double imbalance_score_;  // Deviations by which the busiest rank of experts exceeds the mean.
};

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_SPEED_STEP_H_
