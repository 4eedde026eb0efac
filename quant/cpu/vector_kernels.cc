#include "quant/cpu/vector_kernels.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <type_traits>
#include <vector>

#include "quant/cpu/buffers.h"
#include "quant/cpu/dynamic_index.h"
#include "quant/cpu/options.h"
#include "quant/cpu/rules.h"
#include "quant/layout/code_tables.h"
#include "quant/layout/dtype.h"
#include "quant/layout/fp8.h"
#include "quant/layout/int8.h"

// The targets between and beyond these would add compile time and no speed. The
// later AVX-512 ones also flush subnormals when they round to bfloat16.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2)

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quant/cpu/vector_kernels.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "hwy/highway.h"
#include "quant/cpu/blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace blockfit::HWY_NAMESPACE {
namespace {

// The kernels are flattened, or GCC leaves their lambdas as calls and NF4 takes twice as long.

template <typename T>
HWY_FLATTEN float Absmax(ConstValues in) {
  RunningAbsmax<T> absmax;
  ForEachBlock<8 * kWidth<T>, 0>(in.data, nullptr, in.count,
                                 [&](const uint8_t* block, uint8_t* /*out*/, int64_t /*index*/)
                                     HWY_ATTR { absmax.Add(block); });
  return absmax.Get();
}

// This cubic maps [-1, 1] into (0, 15), and NF4's midpoint k into (k, k + 1).
// Its integer part thus names the only midpoint that is left to compare with:
// one look-up, where a binary search takes four.
constexpr std::array<float, 4> kNf4Cubic = {-4.5F, 0.5F, 11.5F, 7.125F};

constexpr std::array<float, 16> kPaddedNf4Midpoints = [] {
  std::array<float, 16> padded{};
  std::ranges::copy(kNf4Midpoints, padded.begin());
  return padded;
}();

static_assert([] {
  for (int k = 0; k < std::ssize(kNf4Midpoints); ++k) {
    float guess = 0;
    for (float term : kNf4Cubic) guess = (guess * kNf4Midpoints[k]) + term;
    const float fraction = guess - static_cast<float>(k);
    if (fraction < 0.25F || fraction > 0.75F) return false;
  }
  return true;
}());

HWY_INLINE Ints Nf4Codes(Floats scaled) {
  Floats guess = hn::Set(kFloats, kNf4Cubic[0]);
  guess = hn::MulAdd(guess, scaled, hn::Set(kFloats, kNf4Cubic[1]));
  guess = hn::MulAdd(guess, scaled, hn::Set(kFloats, kNf4Cubic[2]));
  guess = hn::MulAdd(guess, scaled, hn::Set(kFloats, kNf4Cubic[3]));
  const Ints lower = hn::ConvertInRangeTo(kInts, guess);
  const auto above = hn::Gt(scaled, Lookup16(kPaddedNf4Midpoints, lower));
  return hn::Sub(lower, hn::VecFromMask(kInts, hn::RebindMask(kInts, above)));
}

template <typename T, class CodeOf>
HWY_INLINE void EncodeNibbles(const uint8_t* block, uint8_t* codes, const CodeOf& code_of) {
  const hn::Repartition<int8_t, FloatTag> weights;
  HWY_UNROLL(2)
  for (int64_t i = 0; i < kBlock; i += 4 * kLanes) {
    const auto pairs = hn::SatWidenMulPairwiseAdd(
        kShorts, PackCodes<T, uint8_t>(block, i, code_of),
        hn::Dup128VecFromValues(weights, 16, 1, 16, 1, 16, 1, 16, 1, 16, 1, 16, 1, 16, 1, 16, 1));
    StoreBytes(hn::DemoteTo(hn::Half<decltype(kBytes)>(), pairs), codes + (i / 2));
  }
}

template <typename T>
HWY_FLATTEN void EncodeNf4(ConstValues in, uint8_t* codes, float* absmax) {
  // A pass of its own keeps each reduction's latency out of the encoder's way.
  ForEachBlock<8 * kWidth<T>, 0>(in.data, nullptr, in.count,
                                 [&](const uint8_t* block, uint8_t* /*out*/, int64_t index)
                                     HWY_ATTR {
                                       RunningAbsmax<T> running;
                                       running.Add(block);
                                       absmax[index] = running.Get();
                                     });
  EncodeBlocks<T, 4>(in, codes, [&](const uint8_t* block, uint8_t* out, int64_t index) HWY_ATTR {
    const float reciprocal = 1 / absmax[index];
    const Floats scale = hn::Set(kFloats, reciprocal);
    if (reciprocal > 0 && reciprocal < INFINITY) [[likely]] {
      EncodeNibbles<T>(block, out,
                       [&](Floats values) HWY_ATTR { return Nf4Codes(hn::Mul(values, scale)); });
      return;
    }
    // Every product is infinite or NaN: above all midpoints, or none.
    EncodeNibbles<T>(block, out, [&](Floats values) HWY_ATTR {
      const auto positive = hn::Gt(values, hn::Zero(kFloats));
      return hn::IfThenElseZero(hn::RebindMask(kInts, positive), hn::Set(kInts, 15));
    });
  });
}

template <typename T>
HWY_FLATTEN void DecodeNf4(const uint8_t* codes, const float* absmax, Values out) {
  ForEachBlock<4, 8 * kWidth<T>>(
      codes, out.data, out.count, [&](const uint8_t* in, uint8_t* block, int64_t index) HWY_ATTR {
        const Floats scale = hn::Set(kFloats, absmax[index]);
        HWY_UNROLL(4)
        for (int64_t i = 0; i < kBlock; i += 2 * kLanes) {
          const Ints pairs =
              hn::PromoteTo(kInts, LoadAs(hn::Rebind<uint8_t, FloatTag>(), in + (i / 2)));
          const Ints even = hn::ShiftRight<4>(pairs);
          const Ints odd = hn::And(pairs, hn::Set(kInts, 0xF));
          const Ints first = hn::InterleaveWholeLower(kInts, even, odd);
          const Ints second = hn::InterleaveWholeUpper(kInts, even, odd);
          StoreFloats<T>(hn::Mul(Lookup16(kNf4Table, first), scale),
                         hn::Mul(Lookup16(kNf4Table, second), scale), block, i);
        }
      });
}

template <typename T>
HWY_FLATTEN void EncodeInt8(ConstValues in, float scale, int8_t* codes) {
  EncodeBlocks<T, 8>(in, codes,
                     [&](const uint8_t* block, uint8_t* out, int64_t /*index*/) HWY_ATTR {
                       EncodeBlock<T, int8_t>(block, out, [&](Floats values) HWY_ATTR {
                         if constexpr (!std::is_same_v<T, hwy::float16_t>) {
                           const hn::Rebind<hwy::float16_t, FloatTag> halves;
                           values = hn::PromoteTo(kFloats, hn::DemoteTo(halves, values));
                         }
                         return hn::NearestInt(hn::Mul(values, hn::Set(kFloats, scale)));
                       });
                     });
}

template <typename T>
HWY_FLATTEN void DecodeInt8(const int8_t* codes, float absmax, Values out) {
  DecodeBytes<T, int8_t>(codes, out, [&](auto bytes) HWY_ATTR {
    const Floats code = hn::ConvertTo(kFloats, hn::PromoteTo(kInts, bytes));
    return hn::Mul(hn::Mul(code, hn::Set(kFloats, absmax)), hn::Set(kFloats, 1 / kInt8MaxCode));
  });
}

template <typename T>
HWY_FLATTEN void EncodeDynamic(ConstValues in, float scale, uint8_t* codes) {
  const int32_t* index = DynamicIndex();
  const auto code_of = [&](Floats values) HWY_ATTR {
    const hn::RebindToUnsigned<FloatTag> unsigned_ints;
    const Ints bits = hn::BitCast(kInts, hn::Mul(values, hn::Set(kFloats, scale)));
    const Ints bucket =
        hn::BitCast(kInts, hn::ShiftRight<kDynamicPositionBits>(hn::BitCast(unsigned_ints, bits)));
    const Ints position =
        hn::And(hn::Xor(bits, hn::BroadcastSignBit(bits)), hn::Set(kInts, kDynamicPositionMask));
    return hn::ShiftRight<kDynamicPositionBits>(
        hn::Add(hn::GatherIndex(kInts, index, bucket), position));
  };
  EncodeBlocks<T, 8>(in, codes,
                     [&](const uint8_t* block, uint8_t* out, int64_t /*index*/)
                         HWY_ATTR { EncodeBlock<T, uint8_t>(block, out, code_of); });
}

template <typename T>
HWY_FLATTEN void DecodeMapped(const uint8_t* codes, const float* map, float absmax, Values out) {
  DecodeBytes<T, uint8_t>(codes, out, [&](auto bytes) HWY_ATTR {
    return hn::Mul(hn::GatherIndex(kFloats, map, hn::PromoteTo(kInts, bytes)),
                   hn::Set(kFloats, absmax));
  });
}

// Adding 2^(23 - mantissa bits) times a value's own binade makes the hardware
// round it to FP8's precision, and leaves its steps in the sum's low bits.
template <Fp8Format kFormat>
HWY_INLINE Ints Fp8Codes(Floats scaled) {
  constexpr Fp8Traits kTraits = TraitsOf(kFormat);
  constexpr int kDroppedBits = kFloatMantissaBits - kTraits.mantissa_bits;
  constexpr int32_t kLowestBinade = (kFloatExponentBias + 1 - kTraits.exponent_bias)
                                    << kFloatMantissaBits;

  const Floats magnitude = hn::Min(hn::Abs(scaled), hn::Set(kFloats, kTraits.max));
  const Ints binade =
      hn::Max(hn::And(hn::BitCast(kInts, magnitude), hn::Set(kInts, kFloatInfinityBits)),
              hn::Set(kInts, kLowestBinade));
  const Ints magic = hn::Add(binade, hn::Set(kInts, kDroppedBits << kFloatMantissaBits));
  const Ints sum = hn::BitCast(kInts, hn::Add(magnitude, hn::BitCast(kFloats, magic)));
  const Ints exponent =
      hn::ShiftRight<kDroppedBits>(hn::Sub(binade, hn::Set(kInts, kLowestBinade)));
  const Ints code = hn::Add(hn::Sub(sum, magic), exponent);
  // Shifted in with the sign, bit 7 makes a negative int8.
  return hn::OrAnd(code, hn::BroadcastSignBit(hn::BitCast(kInts, scaled)), hn::Set(kInts, -0x80));
}

template <typename T, Fp8Format kFormat>
HWY_FLATTEN float EncodeFp8As(ConstValues in, float scale, uint8_t* codes) {
  RunningAbsmax<T> absmax;
  EncodeBlocks<T, 8>(in, codes,
                     [&](const uint8_t* block, uint8_t* out, int64_t /*index*/) HWY_ATTR {
                       absmax.Add(block);
                       EncodeBlock<T, int8_t>(block, out, [&](Floats values) HWY_ATTR {
                         return Fp8Codes<kFormat>(hn::Mul(values, hn::Set(kFloats, scale)));
                       });
                     });
  return absmax.Get();
}

template <typename T>
float EncodeFp8(ConstValues in, Fp8Format format, float scale, uint8_t* codes) {
  return format == Fp8Format::kE4M3 ? EncodeFp8As<T, Fp8Format::kE4M3>(in, scale, codes)
                                    : EncodeFp8As<T, Fp8Format::kE5M2>(in, scale, codes);
}

// E5M2 is the upper byte of a float16. So is E4M3 / 256 after a shift by one,
// apart from its NaN.
template <typename T>
HWY_FLATTEN void DecodeFp8(const uint8_t* codes, Fp8Format format, float scale_inv, Values out) {
  DecodeBytes<T, int8_t>(codes, out, [&](auto bytes) HWY_ATTR {
    const hn::Rebind<int16_t, FloatTag> shorts;
    const hn::Rebind<hwy::float16_t, FloatTag> halves;
    auto bits = hn::ShiftLeft<8>(hn::PromoteTo(shorts, bytes));
    float unit = 1;
    if (format == Fp8Format::kE4M3) {
      const auto all_ones = hn::Set(shorts, kFp8NanCode << 8);
      const auto nan = hn::Eq(hn::And(bits, all_ones), all_ones);
      bits = hn::AndNot(hn::Set(shorts, 0x4000), hn::ShiftRight<1>(bits));
      bits = hn::Or(bits, hn::VecFromMask(shorts, nan));
      unit = 256;
    }
    const Floats value = WidenFloat16(hn::BitCast(halves, bits));
    return hn::Mul(hn::Mul(value, hn::Set(kFloats, unit)), hn::Set(kFloats, scale_inv));
  });
}

template <typename From, typename To>
HWY_INLINE void Convert(const void* in, void* out, int64_t count) {
  ForEachBlock<8 * kWidth<From>, 8 * kWidth<To>>(
      in, out, count, [](const uint8_t* from, uint8_t* to, int64_t /*index*/) HWY_ATTR {
        StoreBlock<To>(to, [&](int64_t i) HWY_ATTR { return LoadFloats<From>(from, i); });
      });
}

template <typename T>
HWY_FLATTEN void Widen(ConstValues in, float* out) {
  Convert<T, float>(in.data, out, in.count);
}

template <typename T>
HWY_FLATTEN void Narrow(const float* in, Values out) {
  Convert<float, T>(in, out.data, out.count);
}

constexpr int64_t kTile = 16;

// Four perfect shuffles of the rows transpose a tile.
HWY_INLINE void TransposeTile(const uint8_t* in, int64_t in_stride, uint8_t* out,
                              int64_t out_stride) {
  const hn::Full128<uint8_t> tag;
  std::array<hn::Vec<decltype(tag)>, kTile> rows{};
  HWY_UNROLL(16)
  for (int64_t i = 0; i < kTile; ++i) {
    rows[i] = hn::LoadU(tag, in + (i * in_stride));
  }
  HWY_UNROLL(4)
  for (int shuffle = 0; shuffle < 4; ++shuffle) {
    const auto old = rows;
    HWY_UNROLL(8)
    for (int64_t i = 0; i < kTile / 2; ++i) {
      rows[2 * i] = hn::InterleaveLower(tag, old[i], old[i + (kTile / 2)]);
      rows[(2 * i) + 1] = hn::InterleaveUpper(tag, old[i], old[i + (kTile / 2)]);
    }
  }
  HWY_UNROLL(16)
  for (int64_t i = 0; i < kTile; ++i) {
    hn::StoreU(rows[i], tag, out + (i * out_stride));
  }
}

void Transpose(const uint8_t* in, int64_t in_stride, int64_t rows, int64_t columns, uint8_t* out,
               int64_t out_stride) {
  for (int64_t row = 0; row < rows; row += kTile) {
    for (int64_t column = 0; column < columns; column += kTile) {
      const uint8_t* from = in + (row * in_stride) + column;
      uint8_t* to = out + (column * out_stride) + row;
      if (row + kTile <= rows && column + kTile <= columns) {
        TransposeTile(from, in_stride, to, out_stride);
        continue;
      }
      for (int64_t r = 0; r < std::min(kTile, rows - row); ++r) {
        for (int64_t c = 0; c < std::min(kTile, columns - column); ++c) {
          to[(c * out_stride) + r] = from[(r * in_stride) + c];
        }
      }
    }
  }
}

template <typename T>
constexpr VectorKernels kKernels = {
    .absmax = Absmax<T>,
    .encode_nf4 = EncodeNf4<T>,
    .decode_nf4 = DecodeNf4<T>,
    .encode_int8 = EncodeInt8<T>,
    .decode_int8 = DecodeInt8<T>,
    .encode_dynamic = EncodeDynamic<T>,
    .decode_mapped = DecodeMapped<T>,
    .encode_fp8 = EncodeFp8<T>,
    .decode_fp8 = DecodeFp8<T>,
    .widen = Widen<T>,
    .narrow = Narrow<T>,
    .transpose = Transpose,
};

const VectorKernels* KernelsFor(Dtype dtype) {
  if (dtype == Dtype::kBfloat16) return &kKernels<hwy::bfloat16_t>;
  if (dtype == Dtype::kFloat16) return &kKernels<hwy::float16_t>;
  return dtype == Dtype::kFloat32 ? &kKernels<float> : nullptr;
}

}  // namespace
}  // namespace blockfit::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace blockfit {
namespace {

struct Target {
  std::string_view name;
  int64_t highway_bit;
  const VectorKernels* (*kernels)(Dtype);
};

// In the order of InstructionSet.
constexpr std::array<Target, 3> kTargets = {{
    {"baseline", HWY_STATIC_TARGET, &HWY_STATIC_DISPATCH(KernelsFor)},
    {"AVX2", HWY_AVX2, HWY_CHOOSE_AVX2(KernelsFor)},
    {"AVX-512", HWY_AVX3, HWY_CHOOSE_AVX3(KernelsFor)},
}};

const Target& TargetOf(InstructionSet set) { return kTargets[static_cast<int>(set)]; }

}  // namespace

std::string_view InstructionSetName(InstructionSet set) { return TargetOf(set).name; }

std::vector<InstructionSet> SupportedInstructionSets() {
  // Asked once: a virtual machine traps CPUID.
  static const int64_t kSupported = hwy::SupportedTargets() & HWY_TARGETS;
  std::vector<InstructionSet> sets;
  for (InstructionSet set :
       {InstructionSet::kAvx512, InstructionSet::kAvx2, InstructionSet::kBaseline}) {
    if ((kSupported & TargetOf(set).highway_bit) != 0) sets.push_back(set);
  }
  return sets;
}

const VectorKernels* FindVectorKernels(InstructionSet set, Dtype dtype) {
  return TargetOf(set).kernels(dtype);
}

}  // namespace blockfit
#endif  // HWY_ONCE
