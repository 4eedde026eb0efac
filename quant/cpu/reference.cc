#include "quant/cpu/reference.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "quant/cpu/buffers.h"
#include "quant/cpu/half.h"
#include "quant/cpu/nested_offset.h"
#include "quant/cpu/rules.h"
#include "quant/layout/blockwise.h"
#include "quant/layout/code_tables.h"
#include "quant/layout/dtype.h"
#include "quant/layout/fp8.h"

namespace blockfit::reference {
namespace {

template <typename T>
T LoadAs(ConstValues values, int64_t index) {
  T element{};
  std::memcpy(&element, values.Slice(index, 1).data, sizeof element);
  return element;
}

template <typename T>
void StoreAs(Values values, int64_t index, T element) {
  std::memcpy(values.Slice(index, 1).data, &element, sizeof element);
}

void BlockAbsmax(ConstValues in, int64_t block_size, std::span<float> absmax) {
  std::ranges::fill(absmax, 0.0F);
  for (int64_t i = 0; i < in.count; ++i) {
    absmax[i / block_size] = FoldAbsmax(absmax[i / block_size], LoadValue(in, i));
  }
}

}  // namespace

float LoadValue(ConstValues values, int64_t index) {
  if (values.dtype == Dtype::kFloat32) return LoadAs<float>(values, index);
  const auto bits = LoadAs<uint16_t>(values, index);
  return values.dtype == Dtype::kFloat16 ? FloatOfFloat16(bits) : FloatOfBfloat16(bits);
}

void StoreValue(Values values, int64_t index, float value) {
  if (values.dtype == Dtype::kFloat32) {
    StoreAs(values, index, value);
  } else if (values.dtype == Dtype::kFloat16) {
    StoreAs(values, index, Float16Bits(value));
  } else {
    StoreAs(values, index, Bfloat16Bits(value));
  }
}

float QuantizeNf4(ConstValues in, Nf4Buffers out) {
  std::vector<float> absmax(out.absmax.size());
  BlockAbsmax(in, kFourBitBlockSize, absmax);

  const auto code = [&](int64_t i) {
    const float value = i < in.count ? LoadValue(in, i) : 0;
    return Nf4Code(value * (1 / absmax[i / kFourBitBlockSize]), kNf4Midpoints.data());
  };
  for (int64_t i = 0; i < in.count; i += 2) {
    out.codes[i / 2] = static_cast<uint8_t>(code(i) << 4 | code(i + 1));
  }

  std::vector<double> sums;
  for (int64_t i = 0; i < std::ssize(absmax); i += kNestedBlockSize) {
    sums.push_back(GroupSum(Slice(std::span(absmax), i, kNestedBlockSize)));
  }
  const float offset = OffsetOfGroups(sums, std::ssize(absmax));
  for (float& value : absmax) value -= offset;
  QuantizeBlockwise8Bit(ReadFloats(absmax), kNestedBlockSize, out.absmax, out.nested_absmax);
  return offset;
}

void DequantizeNf4(ConstNf4Buffers in, Values out) {
  for (int64_t i = 0; i < out.count; ++i) {
    const int64_t block = i / kFourBitBlockSize;
    const float absmax = NestedAbsmax(kDynamicMap[in.absmax[block]],
                                      in.nested_absmax[block / kNestedBlockSize], in.offset);
    const uint8_t pair = in.codes[i / 2];
    StoreValue(out, i, kNf4Table[i % 2 == 0 ? pair >> 4 : pair & 0xF] * absmax);
  }
}

void QuantizeInt8(ConstValues in, std::span<int8_t> codes, std::span<float> absmax) {
  const int64_t columns = absmax.empty() ? 0 : in.count / std::ssize(absmax);
  BlockAbsmax(in, columns, absmax);
  for (float& value : absmax) value = RoundToFloat16(value);
  for (int64_t i = 0; i < in.count; ++i) {
    codes[i] = Int8Code(RoundToFloat16(LoadValue(in, i)), Int8Scale(absmax[i / columns]));
  }
}

void DequantizeInt8(std::span<const int8_t> codes, std::span<const float> absmax, Values out) {
  for (int64_t i = 0; i < out.count; ++i) {
    const int64_t columns = out.count / std::ssize(absmax);
    StoreValue(out, i, Int8Value(codes[i], absmax[i / columns]));
  }
}

void QuantizeBlockwise8Bit(ConstValues in, int64_t block_size, std::span<uint8_t> codes,
                           std::span<float> absmax) {
  BlockAbsmax(in, block_size, absmax);
  for (int64_t i = 0; i < in.count; ++i) {
    const float scaled = LoadValue(in, i) * (1 / absmax[i / block_size]);
    codes[i] = static_cast<uint8_t>(DynamicCode(scaled, kDynamicMap.data()));
  }
}

void DequantizeBlockwise8Bit(std::span<const uint8_t> codes, std::span<const float> absmax,
                             int64_t block_size, Values out) {
  for (int64_t i = 0; i < out.count; ++i) {
    StoreValue(out, i, kDynamicMap[codes[i]] * absmax[i / block_size]);
  }
}

float Amax(ConstValues in) {
  float amax = 0;
  for (int64_t i = 0; i < in.count; ++i) {
    const float value = LoadValue(in, i);
    if (!std::isnan(value)) amax = FoldAbsmax(amax, value);
  }
  return amax;
}

void CastToFp8(ConstValues in, Fp8Format format, float scale, std::span<uint8_t> codes) {
  const Fp8Traits traits = TraitsOf(format);
  for (int64_t i = 0; i < in.count; ++i) {
    codes[i] =
        Fp8Code(LoadValue(in, i) * scale, traits.mantissa_bits, traits.exponent_bias, traits.max);
  }
}

void CastFromFp8(std::span<const uint8_t> codes, Fp8Format format, float scale_inv, Values out) {
  const Fp8Traits traits = TraitsOf(format);
  for (int64_t i = 0; i < out.count; ++i) {
    const float value =
        Fp8Value(codes[i], traits.mantissa_bits, traits.exponent_bias, traits.max_code);
    StoreValue(out, i, value * scale_inv);
  }
}

void TransposeBytes(std::span<const uint8_t> in, int64_t rows, std::span<uint8_t> out) {
  for (int64_t i = 0; i < std::ssize(in); ++i) {
    const int64_t columns = std::ssize(in) / rows;
    out[(i % columns * rows) + (i / columns)] = in[i];
  }
}

}  // namespace blockfit::reference
