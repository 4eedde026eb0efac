// The arithmetic that the scalar, vector and CUDA kernels all follow, so that
// they write the same bytes. It compiles for the host and for the device.
//
// Every operation is float32, IEEE, rounded to nearest-even once, with
// subnormals kept: no fast-math and no fused multiply-add. Results are then
// rounded to the output dtype, to nearest-even.
//
// Absmax. The largest of the magnitudes' bit patterns, so NaN outranks infinity.
//   A NaN or infinite weight thus leaves a non-finite NF4 offset or INT8 row
//   absmax, which callers report; that tensor's other bytes are unspecified.
//   Only FP8's amax skips NaN, as TransformerEngine's does.
//
// NF4. code = Nf4Code(value * (1 / absmax)). A value on a midpoint takes the
//   lower code. In a block of zeros the product is NaN, hence code 0. An odd
//   count is padded with a zero that follows the same formula: nibble 7, or 0
//   in a block of zeros. Decoding is table[code] * NestedAbsmax(...).
//
// Nested offset. The mean of all blocks' absmax, summed in double:
//   1. Each group of 256 absmax, padded with zeros, is summed by TreeSum.
//   2. Lane t of 256 adds the sums of groups t, t + 256, ... in that order.
//   3. The lanes are summed by TreeSum, and NestedOffset divides.
//   Then absmax - offset is stored in blockwise 8-bit form, in groups of 256.
//
// Blockwise 8-bit. code = DynamicCode(value * (1 / absmax)), so a block of
//   zeros has code 0. Decoding is map[code] * absmax.
//
// INT8. Values are first rounded to float16, as bitsandbytes does; one beyond
//   65504 counts as infinite. code = Int8Code(value, Int8Scale(row's absmax)).
//
// FP8. code = Fp8Code(value * scale). Decoding is Fp8Value(code) * scale_inv.

#ifndef BLOCKFIT_QUANT_CPU_RULES_H_
#define BLOCKFIT_QUANT_CPU_RULES_H_

#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "quant/layout/blockwise.h"
#include "quant/layout/int8.h"

#ifdef __CUDACC__
#define BLOCKFIT_HOST_DEVICE __host__ __device__
#else
#define BLOCKFIT_HOST_DEVICE
#endif

namespace blockfit {

inline constexpr uint32_t kFloatMagnitudeMask = 0x7FFFFFFF;
inline constexpr uint32_t kFloatInfinityBits = 0x7F800000;
inline constexpr int kFloatMantissaBits = 23;
inline constexpr int kFloatExponentBias = 127;

// In both FP8 formats, whatever the sign of the NaN that was encoded.
inline constexpr uint8_t kFp8NanCode = 0x7F;

// nvcc has no std::bit_cast on the device.
BLOCKFIT_HOST_DEVICE inline uint32_t BitsOfFloat(float value) {
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

BLOCKFIT_HOST_DEVICE inline float FloatOfBits(uint32_t bits) {
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

// Folds one more value into an absmax that starts at 0.
BLOCKFIT_HOST_DEVICE inline float FoldAbsmax(float absmax, float value) {
  const uint32_t bits = BitsOfFloat(value) & kFloatMagnitudeMask;
  return bits > BitsOfFloat(absmax) ? FloatOfBits(bits) : absmax;
}

// The number of the 15 kNf4Midpoints that lie strictly below `scaled`.
BLOCKFIT_HOST_DEVICE inline int Nf4Code(float scaled, const float* midpoints) {
  int code = 0;
  for (int step = 8; step > 0; step /= 2) {
    if (scaled > midpoints[code + step - 1]) code += step;
  }
  return code;
}

// The entry of a sorted 256-entry map that is nearest to `scaled`, judged by
// float32 midpoints: the even one on a tie, and 0 for NaN.
BLOCKFIT_HOST_DEVICE inline int DynamicCode(float scaled, const float* map) {
  int code = 0;
  for (int step = 128; step > 0; step /= 2) {
    const int upper = code + step;
    const float midpoint = (map[upper - 1] + map[upper]) * 0.5F;
    if (scaled > midpoint || (scaled == midpoint && step > 1)) code = upper;
  }
  return code;
}

// Sums kNestedBlockSize values in place, by adding the upper half to the lower
// until one is left. Each step is one vector addition or one warp shuffle.
BLOCKFIT_HOST_DEVICE inline double TreeSum(double* values) {
  for (int half = kNestedBlockSize / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) values[i] += values[i + half];
  }
  return values[0];
}

BLOCKFIT_HOST_DEVICE inline float NestedOffset(double sum, int64_t blocks) {
  return blocks == 0 ? 0 : static_cast<float>(sum / static_cast<double>(blocks));
}

// A block's absmax as it is decoded. Host code is built with -ffp-contract=off.
BLOCKFIT_HOST_DEVICE inline float NestedAbsmax(float map_entry, float nested_absmax, float offset) {
#ifdef __CUDA_ARCH__
  return __fadd_rn(__fmul_rn(map_entry, nested_absmax), offset);
#else
  return map_entry * nested_absmax + offset;
#endif
}

// A reciprocal and a product, not 127 / absmax: that is how bitsandbytes rounds
// on the CPU, and how CUDA's fast division is defined.
BLOCKFIT_HOST_DEVICE inline float Int8Scale(float absmax) {
  return absmax == 0 ? 0 : (1 / absmax) * kInt8MaxCode;
}

// Halves go to even. Requires a finite product.
BLOCKFIT_HOST_DEVICE inline int8_t Int8Code(float value, float scale) {
  return static_cast<int8_t>(rintf(value * scale));
}

BLOCKFIT_HOST_DEVICE inline float Int8Value(int8_t code, float absmax) {
  return (static_cast<float>(code) * absmax) * (1 / kInt8MaxCode);
}

// Rounds to nearest-even and saturates, infinity included: what CUDA's
// __NV_SATFINITE conversion does. The other arguments are from Fp8Traits.
BLOCKFIT_HOST_DEVICE inline uint8_t Fp8Code(float scaled, int mantissa_bits, int exponent_bias,
                                            float max) {
  const uint32_t bits = BitsOfFloat(scaled);
  if ((bits & kFloatMagnitudeMask) > kFloatInfinityBits) return kFp8NanCode;
  const float magnitude = fminf(fabsf(scaled), max);
  // Subnormals are spaced like the lowest binade of normals.
  const int exponent = ilogbf(fmaxf(magnitude, ldexpf(1.0F, 1 - exponent_bias)));
  const int steps = static_cast<int>(rintf(ldexpf(magnitude, mantissa_bits - exponent)));
  const int code = ((exponent + exponent_bias - 1) << mantissa_bits) + steps;
  return static_cast<uint8_t>(code | static_cast<int>(bits >> 31 << 7));
}

BLOCKFIT_HOST_DEVICE inline float Fp8Value(uint8_t code, int mantissa_bits, int exponent_bias,
                                           int max_code) {
  const int unsigned_code = code & 0x7F;
  const int exponent = unsigned_code >> mantissa_bits;
  const int mantissa = unsigned_code & ((1 << mantissa_bits) - 1);
  float magnitude = 0;
  if (unsigned_code > max_code) {
    magnitude = mantissa == 0 ? INFINITY : NAN;
  } else if (exponent == 0) {
    magnitude = ldexpf(static_cast<float>(mantissa), 1 - exponent_bias - mantissa_bits);
  } else {
    magnitude = ldexpf(static_cast<float>(mantissa + (1 << mantissa_bits)),
                       exponent - exponent_bias - mantissa_bits);
  }
  return (code & 0x80) == 0 ? magnitude : -magnitude;
}

// The scale that maps `amax` to `max`, or `fallback` if amax is zero or not
// finite: 1 under current scaling, and the old scale under delayed scaling.
BLOCKFIT_HOST_DEVICE inline float Fp8Scale(float amax, float max, float fallback, int margin = 0) {
  if (amax == 0 || BitsOfFloat(amax) >= kFloatInfinityBits) return fallback;
  return fminf(ldexpf(max / amax, -margin), FLT_MAX);
}

// Rounds a positive, normal scale down to a power of two.
BLOCKFIT_HOST_DEVICE inline float PowerOfTwoScale(float scale) {
  return FloatOfBits(BitsOfFloat(scale) & kFloatInfinityBits);
}

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_CPU_RULES_H_
