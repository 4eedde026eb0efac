// cuBLAS is column-major, so it sees each of our matrices transposed. We ask it for
// out^T = weight x in^T, which is its "TN" form: the only one that FP8 has before Blackwell.

#include <cublasLt.h>
#include <cublas_v2.h>

#include <cstdint>
#include <memory>
#include <string_view>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "cuda/blas.h"
#include "cuda/device.h"
#include "cuda/plugin/gpu.h"
#include "quant/base/errors.h"
#include "quant/base/status_macros.h"
#include "quant/base/units.h"

namespace blockfit::cuda {
namespace {

constexpr float kOne = 1;
constexpr float kZero = 0;

absl::Status Check(cublasStatus_t status, std::string_view action) {
  if (status == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
  return Error(status == CUBLAS_STATUS_ALLOC_FAILED ? absl::StatusCode::kResourceExhausted
                                                    : absl::StatusCode::kUnavailable,
               "cuBLAS failed to {}: {}", action, cublasGetStatusString(status));
}

// Destroying fails only for a handle that was never created, which this cannot hold.
template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cublasStatus_t (*)(Handle)>;

template <typename Handle, typename Create, typename... Arguments>
absl::StatusOr<Owned<Handle>> Own(std::string_view action, cublasStatus_t (*destroy)(Handle),
                                  Create create, Arguments... arguments) {
  Handle handle = nullptr;
  RETURN_IF_ERROR(Check(create(&handle, arguments...), action));
  return Owned<Handle>(handle, destroy);
}

absl::StatusOr<cudaDataType> TypeOf(Dtype dtype) {
  if (dtype == Dtype::kBfloat16) return CUDA_R_16BF;
  if (dtype == Dtype::kFloat16) return CUDA_R_16F;
  if (dtype == Dtype::kFloat32) return CUDA_R_32F;
  return BadInput("cuBLAS multiplies bfloat16, float16 or float32, not {}", DtypeName(dtype));
}

cudaDataType TypeOf(Fp8Format format) {
  return format == Fp8Format::kE4M3 ? CUDA_R_8F_E4M3 : CUDA_R_8F_E5M2;
}

absl::StatusOr<Owned<cublasLtMatrixLayout_t>> RowMajor(cudaDataType type, int64_t rows,
                                                       int64_t columns) {
  return Own("describe a matrix", cublasLtMatrixLayoutDestroy, cublasLtMatrixLayoutCreate, type,
             columns, rows, columns);
}

absl::StatusOr<Owned<cublasLtMatmulDesc_t>> DescribeFp8Multiply(const Fp8Parts& in,
                                                                const Fp8Parts& weight) {
  constexpr std::string_view kAction = "describe an FP8 multiply";
  ASSIGN_OR_RETURN(auto multiply, Own(kAction, cublasLtMatmulDescDestroy, cublasLtMatmulDescCreate,
                                      CUBLAS_COMPUTE_32F, CUDA_R_32F));
  const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
    const auto* bytes = static_cast<const void*>(&value);
    return Check(cublasLtMatmulDescSetAttribute(multiply.get(), attribute, bytes, sizeof value),
                 kAction);
  };
  RETURN_IF_ERROR(set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T));
  RETURN_IF_ERROR(set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, weight.scale_inv));
  RETURN_IF_ERROR(set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, in.scale_inv));
  return multiply;
}

class Cublas final : public Blas {
 public:
  Cublas(Owned<cublasHandle_t> handle, Owned<cublasLtHandle_t> lt_handle, Device& gpu, int major,
         int minor)
      : handle_(std::move(handle)),
        lt_handle_(std::move(lt_handle)),
        gpu_(gpu),
        major_(major),
        minor_(minor) {}

  absl::Status Multiply(LinearShape shape, Dtype dtype, const void* in, const void* weight,
                        float* out) override {
    ASSIGN_OR_RETURN(const cudaDataType type, TypeOf(dtype));
    return Check(cublasGemmEx_64(handle_.get(), CUBLAS_OP_T, CUBLAS_OP_N, shape.outputs,
                                 shape.tokens, shape.inputs, &kOne, weight, type, shape.inputs, in,
                                 type, shape.inputs, &kZero, out, CUDA_R_32F, shape.outputs,
                                 CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
                 "multiply");
  }

  absl::Status MultiplyFp8(LinearShape shape, Fp8Parts in, Fp8Parts weight, float* out) override {
    RETURN_IF_ERROR(CheckFp8Multiply(major_, minor_, shape, in.format, weight.format));
    // What NVIDIA recommends for each generation.
    const int64_t workspace_bytes = major_ >= 9 ? 32 * kMiB : 4 * kMiB;
    if (workspace_.get() == nullptr) {
      ASSIGN_OR_RETURN(workspace_, gpu_.Allocate(workspace_bytes));
    }
    ASSIGN_OR_RETURN(const auto multiply, DescribeFp8Multiply(in, weight));
    ASSIGN_OR_RETURN(const auto a, RowMajor(TypeOf(weight.format), shape.outputs, shape.inputs));
    ASSIGN_OR_RETURN(const auto b, RowMajor(TypeOf(in.format), shape.tokens, shape.inputs));
    ASSIGN_OR_RETURN(const auto c, RowMajor(CUDA_R_32F, shape.tokens, shape.outputs));
    return Check(cublasLtMatmul(lt_handle_.get(), multiply.get(), &kOne, weight.codes, a.get(),
                                in.codes, b.get(), &kZero, out, c.get(), out, c.get(),
                                /*algo=*/nullptr, workspace_.get(), workspace_bytes,
                                /*stream=*/nullptr),
                 "multiply in FP8");
  }

 private:
  Owned<cublasHandle_t> handle_;
  Owned<cublasLtHandle_t> lt_handle_;
  Device& gpu_;
  int major_;
  int minor_;
  DeviceBuffer workspace_;  // Taken by the first FP8 multiply.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Blas>> OpenCublas(Device& gpu, int compute_major,
                                                 int compute_minor) {
  ASSIGN_OR_RETURN(auto handle, Own("start", cublasDestroy, cublasCreate));
  ASSIGN_OR_RETURN(auto lt_handle, Own("start cuBLASLt", cublasLtDestroy, cublasLtCreate));
  return std::make_unique<Cublas>(std::move(handle), std::move(lt_handle), gpu, compute_major,
                                  compute_minor);
}

}  // namespace blockfit::cuda
