// The memory that kernels read and write. None of these types owns any.

#ifndef BLOCKFIT_QUANT_CPU_BUFFERS_H_
#define BLOCKFIT_QUANT_CPU_BUFFERS_H_

#include <algorithm>
#include <cstdint>
#include <span>

#include "quant/layout/dtype.h"

namespace blockfit {

// `count` packed values, at any alignment. Kernels take bfloat16, float16 and
// float32.
struct ConstValues {
  Dtype dtype = Dtype::kFloat32;
  const void* data = nullptr;
  int64_t count = 0;

  // At most `limit` values, starting with the one at `first`.
  ConstValues Slice(int64_t first, int64_t limit) const {
    return {dtype, static_cast<const uint8_t*>(data) + DtypeBytes(dtype, first),
            std::min(limit, count - first)};
  }
};

struct Values {
  Dtype dtype = Dtype::kFloat32;
  void* data = nullptr;
  int64_t count = 0;

  Values Slice(int64_t first, int64_t limit) const {
    return {dtype, static_cast<uint8_t*>(data) + DtypeBytes(dtype, first),
            std::min(limit, count - first)};
  }
};

template <typename T>
std::span<T> Slice(std::span<T> span, int64_t first, int64_t limit) {
  return span.subspan(first, std::min(limit, std::ssize(span) - first));
}

inline ConstValues ReadFloats(std::span<const float> floats) {
  return {Dtype::kFloat32, floats.data(), std::ssize(floats)};
}

inline Values WriteFloats(std::span<float> floats) {
  return {Dtype::kFloat32, floats.data(), std::ssize(floats)};
}

// The parts of a FourBitLayout that depend on the values. Its two tables are
// kNf4Table and kDynamicMap.
struct ConstNf4Buffers {
  std::span<const uint8_t> codes;
  std::span<const uint8_t> absmax;
  std::span<const float> nested_absmax;
  float offset = 0;
};

// The same without the offset, which quantizing returns.
struct Nf4Buffers {
  std::span<uint8_t> codes;        // code_bytes()
  std::span<uint8_t> absmax;       // blocks()
  std::span<float> nested_absmax;  // nested_blocks()
  // blocks() more floats while quantizing. If empty, the kernel allocates them.
  std::span<float> scratch = {};

  ConstNf4Buffers WithOffset(float offset) const { return {codes, absmax, nested_absmax, offset}; }
};

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_CPU_BUFFERS_H_
