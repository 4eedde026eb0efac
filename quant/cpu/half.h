// Scalar conversions between float32 and the two 16-bit formats, which round to
// nearest-even. The compiler's own types would need a recent libgcc at run time.

#ifndef BLOCKFIT_QUANT_CPU_HALF_H_
#define BLOCKFIT_QUANT_CPU_HALF_H_

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "quant/cpu/rules.h"

namespace blockfit {

inline constexpr float kFloat16Max = 65504.0F;

inline float FloatOfBfloat16(uint16_t bits) { return FloatOfBits(uint32_t{bits} << 16); }

inline uint16_t Bfloat16Bits(float value) {
  if (std::isnan(value)) return 0x7FC0;
  const uint32_t bits = BitsOfFloat(value);
  return static_cast<uint16_t>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

inline float FloatOfFloat16(uint16_t bits) {
  const uint32_t exponent = bits >> 10 & 0x1F;
  const uint32_t mantissa = bits & 0x3FF;
  float magnitude = static_cast<float>(mantissa) * 0x1p-24F;
  if (exponent != 0) {
    const uint32_t biased = exponent == 0x1F ? 0xFF : exponent + (kFloatExponentBias - 15);
    magnitude = FloatOfBits(biased << kFloatMantissaBits | mantissa << 13);
  }
  return bits >> 15 != 0 ? -magnitude : magnitude;
}

inline uint16_t Float16Bits(float value) {
  if (std::isnan(value)) return 0x7E00;
  // 2^16 encodes as infinity, and subnormals are spaced like the binade 2^-14.
  const float magnitude = std::min(std::abs(value), 0x1p16F);
  const int exponent = std::ilogb(std::max(magnitude, 0x1p-14F));
  const int steps = static_cast<int>(std::rint(std::ldexp(magnitude, 10 - exponent)));
  const int sign = std::signbit(value) ? 0x8000 : 0;
  return static_cast<uint16_t>(sign + ((exponent + 14) << 10) + steps);
}

inline float RoundToFloat16(float value) { return FloatOfFloat16(Float16Bits(value)); }

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_CPU_HALF_H_
