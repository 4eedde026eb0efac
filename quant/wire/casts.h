// Casts between all the dtypes that hivemind compresses.

#ifndef BLOCKFIT_QUANT_WIRE_CASTS_H_
#define BLOCKFIT_QUANT_WIRE_CASTS_H_

#include "absl/status/status.h"
#include "quant/cpu/buffers.h"
#include "quant/cpu/options.h"
#include "quant/layout/dtype.h"

namespace blockfit {

// Whether the CPU kernels read and write `dtype` themselves.
constexpr bool IsKernelDtype(Dtype dtype) {
  return dtype == Dtype::kBfloat16 || dtype == Dtype::kFloat16 || dtype == Dtype::kFloat32;
}

// Equal dtypes are copied bit for bit. Others go through float32, as in hivemind. Integers are
// truncated and saturate, and NaN becomes 0.
absl::Status CastValues(ConstValues in, Values out, const CpuOptions& cpu);

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_WIRE_CASTS_H_
