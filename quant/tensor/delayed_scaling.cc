#include "quant/tensor/delayed_scaling.h"

#include <algorithm>

#include "absl/status/statusor.h"
#include "quant/base/errors.h"
#include "quant/base/limits.h"
#include "quant/cpu/rules.h"
#include "quant/layout/fp8.h"

namespace blockfit {
namespace {

// With more, a large amax would give a scale whose inverse is infinite.
constexpr int kMaxMargin = 8;

}  // namespace

absl::StatusOr<DelayedScaling> DelayedScaling::Create(const DelayedScalingOptions& options) {
  if (options.history_length < 1 || options.history_length > kMaxAmaxHistory) {
    return BadInput("history_length must be from 1 to {}, not {}", kMaxAmaxHistory,
                    options.history_length);
  }
  if (options.margin < 0 || options.margin > kMaxMargin) {
    return BadInput("margin must be from 0 to {}, not {}", kMaxMargin, options.margin);
  }
  return DelayedScaling(options);
}

void DelayedScaling::Observe(float amax) { history_[0] = std::max(history_[0], amax); }

void DelayedScaling::EndStep() {
  const float amax =
      options_.amax_rule == AmaxRule::kMax ? std::ranges::max(history_) : history_[0];
  scale_ = Fp8Scale(amax, TraitsOf(options_.format).max, scale_, options_.margin);
  std::ranges::rotate(history_, history_.begin() + 1);
  history_[0] = 0;
}

}  // namespace blockfit
