// Petals' flat estimate of a block's size, which its servers budget by.

#ifndef BLOCKFIT_PLANNER_FOOTPRINT_BUDGET_H_
#define BLOCKFIT_PLANNER_FOOTPRINT_BUDGET_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "planner/footprint/footprint.h"

namespace blockfit {

// Petals' allowance for a tensor's metadata.
inline constexpr double kDefaultEps = 0.01;

struct BlockBudget {
  int64_t memory = 0;
  int64_t disk = 0;  // Ignores the requested dtype and quantization.

  bool operator==(const BlockBudget&) const = default;
};

// round(parameters x bytes each x (1 + eps)), with Petals' order of operations
// and rounding. Empty for formats that Petals lacks: all but none, int8 and
// nf4. Fails if `eps` is negative or not finite, or on overflow.
absl::StatusOr<std::optional<BlockBudget>> PetalsBudget(const Footprint& footprint,
                                                        const BlockFootprint& block,
                                                        double eps = kDefaultEps);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_FOOTPRINT_BUDGET_H_
