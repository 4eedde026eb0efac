// TransformerEngine's delayed scaling: a tensor is cast with a scale taken from the amax of earlier
// steps, which spares a pass over it. Values that have since grown saturate.

#ifndef BLOCKFIT_QUANT_TENSOR_DELAYED_SCALING_H_
#define BLOCKFIT_QUANT_TENSOR_DELAYED_SCALING_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "quant/layout/fp8.h"

namespace blockfit {

enum class AmaxRule : uint8_t { kMax, kMostRecent };

struct DelayedScalingOptions {
  Fp8Format format = Fp8Format::kE4M3;
  int margin = 0;  // The scale is divided by 2^margin.
  int history_length = 1024;
  AmaxRule amax_rule = AmaxRule::kMax;
};

class DelayedScaling {
 public:
  static absl::StatusOr<DelayedScaling> Create(const DelayedScalingOptions& options);

  Fp8Format format() const { return options_.format; }
  float scale() const { return scale_; }  // 1 until the first step has ended.

  // Slot 0 collects the current step. The others run from the oldest step to the latest.
  std::span<const float> history() const { return history_; }

  // Counts a cast's amax towards the current step.
  void Observe(float amax);

  // Computes the next scale, then rolls the history. A zero or infinite amax keeps the old scale.
  void EndStep();

 private:
  explicit DelayedScaling(const DelayedScalingOptions& options)
      : options_(options), history_(options.history_length) {}

  DelayedScalingOptions options_;
  std::vector<float> history_;
  float scale_ = 1;
};

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_TENSOR_DELAYED_SCALING_H_
