#ifndef BLOCKFIT_QUANT_BASE_ROUNDING_H_
#define BLOCKFIT_QUANT_BASE_ROUNDING_H_

#include <cstdint>

// Plain constexpr C++, so that CUDA sources can include it. These take `value` >= 0 and `step` > 0.

namespace blockfit {

constexpr int64_t CeilDiv(int64_t value, int64_t step) {
  return value / step + (value % step == 0 ? 0 : 1);
}

constexpr int64_t RoundUp(int64_t value, int64_t step) { return CeilDiv(value, step) * step; }

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_BASE_ROUNDING_H_
