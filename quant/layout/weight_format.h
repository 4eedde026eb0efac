// How one linear weight is held, and what that costs. This covers the formats
// that blockfit quantizes to and those that checkpoints are stored in.

#ifndef BLOCKFIT_QUANT_LAYOUT_WEIGHT_FORMAT_H_
#define BLOCKFIT_QUANT_LAYOUT_WEIGHT_FORMAT_H_

#include <cstdint>
#include <string>

#include "quant/layout/dtype.h"

namespace blockfit {

// A family of layouts. Below, a weight has R rows (outputs) and C columns
// (inputs), and G scales along a row.
enum class Layout : uint8_t {
  kPlain,      // Values in `dtype`.
  kFourBit,    // FourBitLayout.
  kInt8,       // Int8Layout.
  kFp8Tensor,  // Fp8Layout.
  // Values in `dtype` (FP8, INT8 or FP4), with a scale for each tile of
  // group_rows x group_columns. MXFP4 and NVFP4 are cases of it.
  kScaled,
  // AutoAWQ's GEMM form: int32 [C, R * bits / 32], zero points likewise.
  kAwq,
  // AutoAWQ's GEMV forms, which pad each row's scales and zero points.
  kAwqGemv,
  kAwqGemvFast,
  // int32 [C * bits / 32, R], zero points int32 [G, R * bits / 32].
  kGptq,
  // compressed-tensors' pack-quantized: int32 [R, C * bits / 32].
  kPackedInt,
  // MLX's affine mode: the same codes, with a scale and an offset in `scale_dtype` for each group.
  kAffine,
  // EXL3: a trellis code over R and C padded to 128, with a float16 for each row and each column.
  kTrellis,
};

// A `group_rows` or `group_columns` that spans the whole dimension.
inline constexpr int32_t kWholeDimension = 0;

struct WeightFormat {
  Layout layout = Layout::kPlain;
  // Of the values, where they have a dtype; else the one that they decode to.
  Dtype dtype = Dtype::kBfloat16;
  Dtype scale_dtype = Dtype::kFloat32;
  uint8_t bits = 0;  // Of a code, in the packed layouts.

  // The tile that shares a scale. Engines cannot split one between GPUs.
  // kFourBit's blocks cross rows, so it leaves both whole.
  int32_t group_rows = kWholeDimension;
  int32_t group_columns = kWholeDimension;

  bool zero_points = false;  // One beside each scale.
  bool group_index = false;  // An int32 for each column, which names its group.
  // Bytes a weight that do not grow with it: input and global scales, a shape.
  int32_t fixed_bytes = 0;

  bool nested = false;               // kFourBit.
  bool fp4_table = false;            // kFourBit: FP4 codes, not NF4.
  bool cached_transpose = false;     // kFp8Tensor.
  bool keep_high_precision = false;  // kFp8Tensor: a copy in `dtype`.
  uint8_t bit_hundredths = 0;        // kTrellis: beyond `bits`, where that is a model's mean.

  static constexpr WeightFormat Plain(Dtype dtype) { return {.dtype = dtype}; }
  static constexpr WeightFormat Nf4(Dtype dtype) {
    return {.layout = Layout::kFourBit, .dtype = dtype, .bits = 4, .nested = true};
  }
  static constexpr WeightFormat Int8() {
    return {.layout = Layout::kInt8, .dtype = Dtype::kInt8, .group_rows = 1};
  }

  constexpr bool quantized() const { return layout != Layout::kPlain; }
  bool operator==(const WeightFormat&) const = default;
};

// One weight's bytes by purpose.
struct WeightBytes {
  int64_t values = 0;
  int64_t scales = 0;
  int64_t zero_points = 0;
  int64_t group_index = 0;
  int64_t copies = 0;  // FP8's transpose and high-precision weights.
  int64_t fixed = 0;   // Code tables and WeightFormat::fixed_bytes.

  constexpr int64_t total() const {
    return values + scales + zero_points + group_index + copies + fixed;
  }
};

// The cost of a weight, or of one GPU's shard of it, with `rows` outputs and
// `columns` inputs. Requires rows * columns <= kMaxLayoutElements. Takes a few
// nanoseconds.
WeightBytes BytesOf(const WeightFormat& format, int64_t rows, int64_t columns);

// A short name for people and JSON: "bfloat16", "nf4", "fp8-block128x128",
// "awq4-g128", "nvfp4".
std::string FormatName(const WeightFormat& format);

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_LAYOUT_WEIGHT_FORMAT_H_
