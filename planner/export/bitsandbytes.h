// A linear weight as the tensors of a bitsandbytes checkpoint.

#ifndef BLOCKFIT_PLANNER_EXPORT_BITSANDBYTES_H_
#define BLOCKFIT_PLANNER_EXPORT_BITSANDBYTES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "planner/footprint/footprint.h"
#include "quant/cpu/options.h"
#include "quant/file/checkpoint.h"
#include "quant/layout/dtype.h"
#include "quant/tensor/tensor.h"

namespace blockfit {

struct LinearWeight {
  std::string name;  // "model.layers.0.mlp.up_proj.weight"
  int64_t rows = 0;  // Outputs.
  int64_t columns = 0;
  Dtype dtype = Dtype::kBfloat16;  // What it decodes to.
};

// The name, type, shape and bytes of each tensor, known before any value is read. The last is
// metadata: `quant_state` or `weight_format`. `quant` is kNf4 or kInt8.
std::vector<StoredTensor> DescribeQuantized(const LinearWeight& weight, Quant quant);

// Their contents, in the same order.
absl::StatusOr<std::vector<Tensor>> QuantizeWeight(const LinearWeight& weight, Quant quant,
                                                   const TensorView& values,
                                                   const CpuOptions& options);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_EXPORT_BITSANDBYTES_H_
