// The nested offset of rules.h, as the host sums it.

#ifndef BLOCKFIT_QUANT_CPU_NESTED_OFFSET_H_
#define BLOCKFIT_QUANT_CPU_NESTED_OFFSET_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "quant/cpu/rules.h"

namespace blockfit {

// The sum of one group of at most kNestedBlockSize absmax.
inline double GroupSum(std::span<const float> absmax) {
  std::array<double, kNestedBlockSize> values{};
  std::ranges::copy(absmax, values.begin());
  return TreeSum(values.data());
}

inline float OffsetOfGroups(std::span<const double> sums, int64_t blocks) {
  std::array<double, kNestedBlockSize> lanes{};
  for (size_t group = 0; group < sums.size(); ++group) {
    lanes[group % lanes.size()] += sums[group];
  }
  return NestedOffset(TreeSum(lanes.data()), blocks);
}

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_CPU_NESTED_OFFSET_H_
