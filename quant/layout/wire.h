// The buffer of a hivemind Tensor message under each compression type. This
// links no protobuf, so planners can size a link with it.

#ifndef BLOCKFIT_QUANT_LAYOUT_WIRE_H_
#define BLOCKFIT_QUANT_LAYOUT_WIRE_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "quant/layout/blockwise.h"
#include "quant/layout/dtype.h"

namespace blockfit {

// The values are those on the wire.
enum class Compression : uint8_t {
  kNone = 0,
  kMeanStd16Bit = 1,
  kFloat16 = 2,
  kQuantile8Bit = 3,
  kUniform8Bit = 4,
  kBlockwise8Bit = 5,
};

inline constexpr Compression kCompressions[] = {
    Compression::kNone,         Compression::kMeanStd16Bit, Compression::kFloat16,
    Compression::kQuantile8Bit, Compression::kUniform8Bit,  Compression::kBlockwise8Bit,
};

// As in hivemind's CompressionType.
constexpr std::string_view CompressionName(Compression compression) {
  constexpr std::string_view kNames[] = {"NONE",          "MEANSTD_16BIT", "FLOAT16",
                                         "QUANTILE_8BIT", "UNIFORM_8BIT",  "BLOCKWISE_8BIT"};
  return kNames[static_cast<int>(compression)];
}

// Whether hivemind sends values of `dtype` under `compression`.
constexpr bool CanCompress(Compression compression, Dtype dtype) {
  // Its values pass through NumPy, which has no floats below 16 bits.
  if (IsFloating(dtype) && DtypeBits(dtype) < 16) return false;
  switch (compression) {
    case Compression::kNone:
      return true;
    case Compression::kBlockwise8Bit:
      return dtype != Dtype::kComplex64;
    case Compression::kMeanStd16Bit:
    case Compression::kFloat16:
      return IsFloating(dtype) && dtype != Dtype::kBfloat16;
    case Compression::kQuantile8Bit:
    case Compression::kUniform8Bit:
      return IsFloating(dtype);
  }
  return false;
}

inline constexpr int kWireCodebookSize = 256;

struct WireLayout {
  Compression compression = Compression::kNone;
  Dtype dtype = Dtype::kFloat32;
  int64_t rows = 0;     // The product of all dimensions but the last: tokens.
  int64_t columns = 0;  // The last dimension: the hidden size.
  // Under NONE, hivemind widens bfloat16 to float32 by default. Petals does not.
  bool legacy_bfloat16 = false;

  constexpr int64_t elements() const { return rows * columns; }

  // What the values are under NONE.
  constexpr Dtype raw_dtype() const {
    return legacy_bfloat16 && dtype == Dtype::kBfloat16 ? Dtype::kFloat32 : dtype;
  }

  // The `buffer` field. The rest of a message takes about 25 bytes.
  constexpr int64_t bytes() const {
    constexpr int64_t kCountBytes = 8;
    switch (compression) {
      case Compression::kNone:
        return DtypeBytes(raw_dtype(), elements());
      case Compression::kMeanStd16Bit:
        return DtypeBytes(Dtype::kFloat16, elements()) + DtypeBytes(Dtype::kFloat32, 2 * rows);
      case Compression::kFloat16:
        return DtypeBytes(Dtype::kFloat16, elements());
      case Compression::kQuantile8Bit:
      case Compression::kUniform8Bit:
        return kCountBytes + DtypeBytes(Dtype::kFloat32, kWireCodebookSize) + elements();
      case Compression::kBlockwise8Bit:
        return 2 * kCountBytes + Blockwise8BitLayout{elements()}.bytes();
    }
    return 0;
  }
};

// The buffer that carries one token's hidden state, as each step of decoding
// sends it, or nothing if `compression` refuses `dtype`. The 8-bit types pay
// for their 1 KiB table in every message; WireLayout sizes longer ones.
constexpr std::optional<int64_t> WireBytesPerToken(Compression compression, Dtype dtype,
                                                   int64_t hidden_size) {
  if (!CanCompress(compression, dtype)) return std::nullopt;
  return WireLayout{compression, dtype, 1, hidden_size}.bytes();
}

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_LAYOUT_WIRE_H_
