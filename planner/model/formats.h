// The weight formats that several libraries share.

#ifndef BLOCKFIT_PLANNER_MODEL_FORMATS_H_
#define BLOCKFIT_PLANNER_MODEL_FORMATS_H_

#include <cstdint>

#include "quant/layout/dtype.h"
#include "quant/layout/weight_format.h"

namespace blockfit {

// A float32 that scales a whole tensor or its input.
inline constexpr int32_t kScalarBytes = 4;

constexpr WeightFormat WithScalars(int32_t scalars, WeightFormat format) {
  format.fixed_bytes = scalars * kScalarBytes;
  return format;
}

// Values of `dtype`, with a scale for each `group` of a row's columns.
constexpr WeightFormat RowGroups(Dtype dtype, int32_t group, Dtype scale_dtype) {
  return {.layout = Layout::kScaled,
          .dtype = dtype,
          .scale_dtype = scale_dtype,
          .group_rows = 1,
          .group_columns = group};
}

// What AWQ and GPTQ share: integer codes, with a float16 scale and a zero point for each group.
constexpr WeightFormat IntegerGroups(Layout layout) {
  return {.layout = layout,
          .dtype = Dtype::kFloat16,
          .scale_dtype = Dtype::kFloat16,
          .bits = 4,
          .group_rows = 1,
          .group_columns = 128,
          .zero_points = true,
          .group_index = layout == Layout::kGptq};
}

// Without the scalars, on which libraries differ.
constexpr WeightFormat Nvfp4(int32_t group = 16) {
  return RowGroups(Dtype::kFloat4E2M1, group, Dtype::kFloat8E4M3);
}

inline constexpr WeightFormat kMxfp4 = RowGroups(Dtype::kFloat4E2M1, 32, Dtype::kFloat8E8M0);
inline constexpr WeightFormat kMxfp8 = RowGroups(Dtype::kFloat8E4M3, 32, Dtype::kFloat8E8M0);
inline constexpr WeightFormat kFp8PerTensor = {.layout = Layout::kScaled,
                                               .dtype = Dtype::kFloat8E4M3};
inline constexpr WeightFormat kFp8PerChannel =
    RowGroups(Dtype::kFloat8E4M3, kWholeDimension, Dtype::kFloat32);
inline constexpr WeightFormat kFp8PerBlock = {.layout = Layout::kScaled,
                                              .dtype = Dtype::kFloat8E4M3,
                                              .group_rows = 128,
                                              .group_columns = 128};
inline constexpr WeightFormat kInt8PerChannel =
    RowGroups(Dtype::kInt8, kWholeDimension, Dtype::kFloat32);

// The libraries and the engines halve a group that does not divide a weight's `inputs`, but not
// below 32 columns. The result may still not divide them.
constexpr int32_t GroupThatDivides(int32_t group, int64_t inputs) {
  constexpr int32_t kSmallest = 32;
  while (group > kSmallest && inputs % group != 0) group /= 2;
  return group;
}

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_MODEL_FORMATS_H_
