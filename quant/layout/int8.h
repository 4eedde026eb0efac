// The layout of bitsandbytes' LLM.int8 weights.

#ifndef BLOCKFIT_QUANT_LAYOUT_INT8_H_
#define BLOCKFIT_QUANT_LAYOUT_INT8_H_

#include <cstdint>

namespace blockfit {

inline constexpr float kInt8MaxCode = 127.0F;

// Row-major codes and each row's float32 absmax (CB and SCB in bitsandbytes):
// value = code * absmax[row] / 127. A row is one output feature.
struct Int8Layout {
  int64_t rows = 0;
  int64_t columns = 0;

  constexpr int64_t code_bytes() const { return rows * columns; }
  constexpr int64_t absmax_bytes() const { return 4 * rows; }

  constexpr int64_t bytes() const { return code_bytes() + absmax_bytes(); }
};

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_LAYOUT_INT8_H_
