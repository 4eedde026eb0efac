// Plain loops in the place of cuBLAS.

#include "cuda/blas.h"

#include <cstdint>
#include <memory>
#include <numeric>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "quant/base/status_macros.h"
#include "quant/cpu/reference.h"
#include "tests/cuda/shim/shim.h"

namespace blockfit::cuda {
namespace {

std::vector<float> Decode(const Fp8Parts& parts, int64_t count) {
  std::vector<float> values(count);
  reference::CastFromFp8({parts.codes, values.size()}, parts.format, *parts.scale_inv,
                         WriteFloats(values));
  return values;
}

class LoopBlas final : public Blas {
 public:
  LoopBlas(DeviceBuffer workspace, int major, int minor)
      : workspace_(std::move(workspace)), major_(major), minor_(minor) {}

  absl::Status Multiply(LinearShape shape, Dtype dtype, const void* in, const void* weight,
                        float* out) override {
    if (shim::CallFails()) return absl::UnavailableError("the shim's error");
    const std::vector<float> x = Widen({dtype, in, shape.tokens * shape.inputs});
    const std::vector<float> w = Widen({dtype, weight, shape.outputs * shape.inputs});
    for (int64_t cell = 0; cell < shape.tokens * shape.outputs; ++cell) {
      const float* row = &x[cell / shape.outputs * shape.inputs];
      out[cell] = std::inner_product(row, row + shape.inputs,
                                     &w[cell % shape.outputs * shape.inputs], 0.0F);
    }
    return absl::OkStatus();
  }

  absl::Status MultiplyFp8(LinearShape shape, Fp8Parts in, Fp8Parts weight, float* out) override {
    RETURN_IF_ERROR(CheckFp8Multiply(major_, minor_, shape, in.format, weight.format));
    return Multiply(shape, Dtype::kFloat32, Decode(in, shape.tokens * shape.inputs).data(),
                    Decode(weight, shape.outputs * shape.inputs).data(), out);
  }

 private:
  static std::vector<float> Widen(ConstValues values) {
    std::vector<float> floats(values.count);
    for (int64_t i = 0; i < values.count; ++i) floats[i] = reference::LoadValue(values, i);
    return floats;
  }

  DeviceBuffer workspace_;
  int major_;
  int minor_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Blas>> OpenCublas(Device& gpu, int compute_major,
                                                 int compute_minor) {
  ASSIGN_OR_RETURN(DeviceBuffer workspace, gpu.Allocate(shim::TheMachine().workspace_bytes));
  return std::make_unique<LoopBlas>(std::move(workspace), compute_major, compute_minor);
}

}  // namespace blockfit::cuda
