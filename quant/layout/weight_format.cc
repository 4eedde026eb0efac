#include "quant/layout/weight_format.h"

#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "quant/layout/blockwise.h"
#include "quant/layout/dtype.h"
#include "quant/layout/fp8.h"
#include "quant/layout/int8.h"

namespace blockfit {
namespace {

int64_t Tiles(int64_t extent, int32_t tile) {
  return tile == kWholeDimension ? 1 : CeilDiv(extent, tile);
}

// Bytes of `count` codes packed into 32-bit words.
int64_t PackedBytes(int64_t count, int bits) { return 4 * CeilDiv(count * bits, 32); }

WeightBytes FourBitBytes(const WeightFormat& format, int64_t elements) {
  const FourBitLayout layout{.elements = elements, .nested = format.nested};
  const int64_t scales = layout.absmax_bytes() + layout.nested_absmax_bytes();
  return {.values = layout.code_bytes(),
          .scales = scales,
          .fixed = layout.bytes() - layout.code_bytes() - scales};
}

WeightBytes Fp8TensorBytes(const WeightFormat& format, int64_t elements) {
  Fp8Layout layout{.elements = elements, .cached_transpose = format.cached_transpose};
  if (format.keep_high_precision) layout.high_precision = format.dtype;
  return {.values = layout.code_bytes(),
          .scales = Fp8Layout::scale_bytes(),
          .copies = layout.transpose_bytes() + layout.high_precision_bytes()};
}

WeightBytes TrellisBytes(const WeightFormat& format, int64_t rows, int64_t columns) {
  constexpr int64_t kTile = 128;
  const int64_t row_tiles = CeilDiv(rows, kTile);
  const int64_t column_tiles = CeilDiv(columns, kTile);
  const int64_t tile_bytes =
      CeilDiv(kTile * kTile * (100 * format.bits + format.bit_hundredths), 800);
  return {.values = row_tiles * column_tiles * tile_bytes,
          .scales = DtypeBytes(Dtype::kFloat16, (row_tiles + column_tiles) * kTile),
          .fixed = format.fixed_bytes};
}

// The GEMV kernels read a row's zero points in 32-bit words of eight, and two
// or four words at once where the groups are small.
int64_t GemvPaddedGroups(int64_t groups, int32_t group_size) {
  const int64_t unit = group_size == 32 || group_size == 64 ? 8 * (128 / group_size) : 8;
  return CeilDiv(groups, unit) * unit;
}

// The layouts that have a grid of scales.
WeightBytes GroupedBytes(const WeightFormat& format, int64_t rows, int64_t columns) {
  const int64_t row_tiles = Tiles(rows, format.group_rows);
  int64_t groups = Tiles(columns, format.group_columns);
  int64_t values = rows * PackedBytes(columns, format.bits);
  int64_t zero_points = groups * PackedBytes(row_tiles, format.bits);
  switch (format.layout) {
    case Layout::kScaled:
      values = rows * DtypeBytes(format.dtype, columns);
      zero_points = row_tiles * groups;
      break;
    case Layout::kAwq:
      values = columns * PackedBytes(rows, format.bits);
      break;
    case Layout::kAwqGemv:
      groups = GemvPaddedGroups(groups, format.group_columns);
      zero_points = rows * PackedBytes(groups, format.bits);
      break;
    case Layout::kAwqGemvFast:
      groups = GemvPaddedGroups(groups, format.group_columns);
      [[fallthrough]];
    case Layout::kAffine:
      zero_points = DtypeBytes(format.scale_dtype, rows * groups);
      break;
    default:
      break;
  }
  return {
      .values = values,
      .scales = DtypeBytes(format.scale_dtype, row_tiles * groups),
      .zero_points = format.zero_points ? zero_points : 0,
      .group_index = format.group_index ? DtypeBytes(Dtype::kInt32, columns) : 0,
      .fixed = format.fixed_bytes,
  };
}

std::string Granularity(const WeightFormat& format) {
  if (format.group_rows == kWholeDimension) return "-tensor";
  if (format.group_rows > 1) {
    return absl::StrCat("-block", format.group_rows, "x", format.group_columns);
  }
  return format.group_columns == kWholeDimension ? "-channel"
                                                 : absl::StrCat("-g", format.group_columns);
}

std::string ScaledName(const WeightFormat& format) {
  const int bits = DtypeBits(format.dtype);
  if (format.scale_dtype == Dtype::kFloat8E8M0 && format.group_rows == 1) {
    return absl::StrCat("mxfp", bits);
  }
  if (format.scale_dtype == Dtype::kFloat8E4M3 && bits == 4) return "nvfp4";
  return absl::StrCat(IsFloating(format.dtype) ? "fp" : "int", bits, Granularity(format));
}

}  // namespace

WeightBytes BytesOf(const WeightFormat& format, int64_t rows, int64_t columns) {
  switch (format.layout) {
    case Layout::kPlain:
      return {.values = DtypeBytes(format.dtype, rows * columns)};
    case Layout::kFourBit:
      return FourBitBytes(format, rows * columns);
    case Layout::kInt8: {
      const Int8Layout layout{.rows = rows, .columns = columns};
      return {.values = layout.code_bytes(), .scales = layout.absmax_bytes()};
    }
    case Layout::kFp8Tensor:
      return Fp8TensorBytes(format, rows * columns);
    case Layout::kTrellis:
      return TrellisBytes(format, rows, columns);
    default:
      return GroupedBytes(format, rows, columns);
  }
}

std::string FormatName(const WeightFormat& format) {
  const int bits = format.bits;
  switch (format.layout) {
    case Layout::kPlain:
      return std::string(DtypeName(format.dtype));
    case Layout::kFourBit:
      return absl::StrCat(format.fp4_table ? "fp4" : "nf4", format.nested ? "" : "-plain");
    case Layout::kInt8:
      return "int8";
    case Layout::kFp8Tensor:
      return "fp8";
    case Layout::kScaled:
      return ScaledName(format);
    case Layout::kAwq:
    case Layout::kAwqGemv:
    case Layout::kAwqGemvFast:
      return absl::StrCat("awq", bits, Granularity(format));
    case Layout::kGptq:
      return absl::StrCat("gptq", bits, Granularity(format));
    case Layout::kAffine:
      return absl::StrCat("affine", bits, Granularity(format));
    case Layout::kTrellis:
      return absl::StrCat("trellis", bits + format.bit_hundredths / 100.0);
    case Layout::kPackedInt:
      break;
  }
  return absl::StrCat("int", bits, Granularity(format));
}

}  // namespace blockfit
