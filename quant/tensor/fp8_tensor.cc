#include "quant/tensor/fp8_tensor.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_join.h"
#include "quant/base/errors.h"
#include "quant/base/status_macros.h"
#include "quant/cpu/kernels.h"
#include "quant/cpu/options.h"
#include "quant/cpu/rules.h"
#include "quant/layout/dtype.h"
#include "quant/layout/fp8.h"
#include "quant/tensor/delayed_scaling.h"
#include "quant/tensor/tensor.h"

namespace blockfit {
namespace {

std::string Text(std::span<const int64_t> shape) { return "[" + absl::StrJoin(shape, ", ") + "]"; }

}  // namespace

absl::StatusOr<Fp8Tensor> Fp8Tensor::Quantize(const TensorView& in, const Fp8Options& options,
                                              DelayedScaling* delayed, const CpuOptions& cpu) {
  ASSIGN_OR_RETURN(Tensor codes, Tensor::Allocate(TraitsOf(options.format).dtype,
                                                  Shape(in.shape.begin(), in.shape.end())));
  Fp8Tensor tensor(options, in.values.dtype, std::move(codes));
  std::shared_ptr<Tensor> transpose;
  if (options.cache_transpose) {
    ASSIGN_OR_RETURN(Tensor allocated, tensor.AllocateTranspose());
    transpose = std::make_shared<Tensor>(std::move(allocated));
  }
  RETURN_IF_ERROR(tensor.Cast(in, delayed, transpose.get(), cpu));
  tensor.transpose_ = std::move(transpose);
  return tensor;
}

absl::Status Fp8Tensor::Write(const TensorView& in, DelayedScaling* delayed,
                              const CpuOptions& cpu) {
  if (!std::ranges::equal(in.shape, shape())) {
    return BadInput("cannot write values of shape {} to a tensor of shape {}", Text(in.shape),
                    Text(shape()));
  }
  RETURN_IF_ERROR(Cast(in, delayed, /*transpose=*/nullptr, cpu));
  DropTranspose();
  return absl::OkStatus();
}

absl::Status Fp8Tensor::WriteRows(int64_t first, const TensorView& in, const CpuOptions& cpu) {
  const std::span<const int64_t> own = shape();
  if (own.empty() || in.shape.empty() || !std::ranges::equal(in.shape.subspan(1), own.subspan(1)) ||
      first < 0 || first > own[0] - in.shape[0]) {
    return BadInput("cannot write values of shape {} at row {} of a tensor of shape {}",
                    Text(in.shape), first, Text(own));
  }
  ASSIGN_OR_RETURN(const int64_t row_length, ElementCount(own.subspan(1)));
  const std::span rows = codes_.as<uint8_t>().subspan(first * row_length, in.values.count);
  RETURN_IF_ERROR(CastToFp8(in.values, format(), scale_, rows, cpu).status());
  DropTranspose();
  return absl::OkStatus();
}

absl::StatusOr<Tensor> Fp8Tensor::Dequantize(Dtype to, const CpuOptions& cpu) const {
  ASSIGN_OR_RETURN(Tensor out, Tensor::Allocate(to, shape()));
  RETURN_IF_ERROR(CastFromFp8(codes_.as<uint8_t>(), format(), scale_inv(), out.values(), cpu));
  return out;
}

absl::StatusOr<std::shared_ptr<const Tensor>> Fp8Tensor::Transposed(const CpuOptions& cpu) {
  if (transpose_ != nullptr) return transpose_;
  ASSIGN_OR_RETURN(Tensor out, AllocateTranspose());
  RETURN_IF_ERROR(TransposeBytes(codes_.as<uint8_t>(), shape()[0], out.as<uint8_t>(), cpu));
  auto transpose = std::make_shared<const Tensor>(std::move(out));
  if (options_.cache_transpose) transpose_ = transpose;
  return transpose;
}

int64_t Fp8Tensor::bytes() const {
  return codes_.bytes() + int64_t{sizeof scale_} + (transpose_ ? transpose_->bytes() : 0);
}

absl::StatusOr<Tensor> Fp8Tensor::AllocateTranspose() const {
  if (shape().size() != 2) {
    return BadInput("only a matrix has a transpose, not a tensor of shape {}", Text(shape()));
  }
  return Tensor::Allocate(codes_.dtype(), {shape()[1], shape()[0]});
}

absl::StatusOr<float> Fp8Tensor::ScaleFor(const TensorView& in, const DelayedScaling* delayed,
                                          const CpuOptions& cpu) const {
  if (delayed != nullptr) {
    if (delayed->format() == format()) return delayed->scale();
    return BadInput("the delayed scaling is for {}, but the tensor is {}",
                    DtypeName(TraitsOf(delayed->format()).dtype), DtypeName(codes_.dtype()));
  }
  ASSIGN_OR_RETURN(const float amax, Amax(in.values, cpu));
  const float scale = Fp8Scale(amax, TraitsOf(format()).max, /*fallback=*/1);
  return options_.power_of_two_scale ? PowerOfTwoScale(scale) : scale;
}

absl::Status Fp8Tensor::Cast(const TensorView& in, DelayedScaling* delayed, Tensor* transpose,
                             const CpuOptions& cpu) {
  ASSIGN_OR_RETURN(const float scale, ScaleFor(in, delayed, cpu));
  const std::span codes = codes_.as<uint8_t>();
  ASSIGN_OR_RETURN(const float amax,
                   transpose == nullptr ? CastToFp8(in.values, format(), scale, codes, cpu)
                                        : CastTransposeToFp8(in.values, shape()[0], format(), scale,
                                                             codes, transpose->as<uint8_t>(), cpu));
  scale_ = scale;
  if (delayed != nullptr) delayed->Observe(amax);
  return absl::OkStatus();
}

}  // namespace blockfit
