// The two FP8 encodings, and the layout of TransformerEngine's FP8 tensor.

#ifndef BLOCKFIT_QUANT_LAYOUT_FP8_H_
#define BLOCKFIT_QUANT_LAYOUT_FP8_H_

#include <cstdint>
#include <optional>

#include "quant/layout/dtype.h"

namespace blockfit {

enum class Fp8Format : uint8_t { kE4M3, kE5M2 };

struct Fp8Traits {
  Dtype dtype;
  int mantissa_bits;
  int exponent_bias;
  float max;         // Encoding saturates here.
  uint8_t max_code;  // Larger magnitudes are NaN, or E5M2's infinity (0x7C).
};

constexpr Fp8Traits TraitsOf(Fp8Format format) {
  return format == Fp8Format::kE4M3 ? Fp8Traits{Dtype::kFloat8E4M3, 3, 7, 448.0F, 0x7E}
                                    : Fp8Traits{Dtype::kFloat8E5M2, 2, 15, 57344.0F, 0x7B};
}

// One byte a value and one float32: value = decode(code) * scale_inv.
struct Fp8Layout {
  int64_t elements = 0;
  // A transposed copy of the codes, for cuBLASLt's backward multiply.
  bool cached_transpose = false;
  // The dtype of the original weights, where they are kept beside the codes.
  std::optional<Dtype> high_precision = std::nullopt;

  constexpr int64_t code_bytes() const { return elements; }
  static constexpr int64_t scale_bytes() { return 4; }
  constexpr int64_t transpose_bytes() const { return cached_transpose ? elements : 0; }
  constexpr int64_t high_precision_bytes() const {
    return high_precision ? DtypeBytes(*high_precision, elements) : 0;
  }

  constexpr int64_t bytes() const {
    return code_bytes() + scale_bytes() + transpose_bytes() + high_precision_bytes();
  }
};

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_LAYOUT_FP8_H_
