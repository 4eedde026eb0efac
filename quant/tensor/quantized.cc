#include "quant/tensor/quantized.h"

#include <cstdint>
#include <utility>

#include "absl/status/statusor.h"
#include "quant/base/status_macros.h"
#include "quant/cpu/kernels.h"
#include "quant/cpu/options.h"
#include "quant/layout/blockwise.h"
#include "quant/layout/code_tables.h"
#include "quant/layout/dtype.h"
#include "quant/tensor/tensor.h"

namespace blockfit {
namespace {

Shape ShapeOf(const TensorView& view) { return {view.shape.begin(), view.shape.end()}; }

}  // namespace

absl::StatusOr<Nf4Tensor> Nf4Tensor::Quantize(const TensorView& in, const CpuOptions& options) {
  const FourBitLayout layout{.elements = in.values.count};
  ASSIGN_OR_RETURN(Tensor codes, Tensor::Allocate(Dtype::kUint8, {layout.code_bytes(), 1}));
  ASSIGN_OR_RETURN(Tensor absmax, Tensor::Allocate(Dtype::kUint8, {layout.blocks()}));
  ASSIGN_OR_RETURN(Tensor nested, Tensor::Allocate(Dtype::kFloat32, {layout.nested_blocks()}));
  ASSIGN_OR_RETURN(
      const float offset,
      QuantizeNf4(in.values, {codes.as<uint8_t>(), absmax.as<uint8_t>(), nested.as<float>()},
                  options));
  return Nf4Tensor{in.values.dtype,   ShapeOf(in),       std::move(codes),
                   std::move(absmax), std::move(nested), offset};
}

absl::StatusOr<Tensor> Nf4Tensor::Dequantize(Dtype to, const CpuOptions& options) const {
  ASSIGN_OR_RETURN(Tensor out, Tensor::Allocate(to, shape));
  RETURN_IF_ERROR(
      DequantizeNf4({codes.as<uint8_t>(), absmax.as<uint8_t>(), nested_absmax.as<float>(), offset},
                    out.values(), options));
  return out;
}

int64_t Nf4Tensor::bytes() const {
  return codes.bytes() + absmax.bytes() + nested_absmax.bytes() +
         int64_t{sizeof offset + sizeof kNf4Table + sizeof kDynamicMap};
}

absl::StatusOr<Int8Tensor> Int8Tensor::Quantize(const TensorView& in, const CpuOptions& options) {
  ASSIGN_OR_RETURN(Tensor codes, Tensor::Allocate(Dtype::kInt8, ShapeOf(in)));
  ASSIGN_OR_RETURN(Tensor absmax, Tensor::Allocate(Dtype::kFloat32, {RowCount(in.shape)}));
  RETURN_IF_ERROR(QuantizeInt8(in.values, codes.as<int8_t>(), absmax.as<float>(), options));
  return Int8Tensor{in.values.dtype, ShapeOf(in), std::move(codes), std::move(absmax)};
}

absl::StatusOr<Tensor> Int8Tensor::Dequantize(Dtype to, const CpuOptions& options) const {
  ASSIGN_OR_RETURN(Tensor out, Tensor::Allocate(to, shape));
  RETURN_IF_ERROR(DequantizeInt8(codes.as<int8_t>(), absmax.as<float>(), out.values(), options));
  return out;
}

int64_t Int8Tensor::bytes() const { return codes.bytes() + absmax.bytes(); }

absl::StatusOr<Blockwise8BitTensor> Blockwise8BitTensor::Quantize(const TensorView& in,
                                                                  const CpuOptions& options) {
  const Blockwise8BitLayout layout{.elements = in.values.count};
  ASSIGN_OR_RETURN(Tensor codes, Tensor::Allocate(Dtype::kUint8, ShapeOf(in)));
  ASSIGN_OR_RETURN(Tensor absmax, Tensor::Allocate(Dtype::kFloat32, {layout.blocks()}));
  RETURN_IF_ERROR(
      QuantizeBlockwise8Bit(in.values, codes.as<uint8_t>(), absmax.as<float>(), options));
  return Blockwise8BitTensor{in.values.dtype, ShapeOf(in), std::move(codes), std::move(absmax)};
}

absl::StatusOr<Tensor> Blockwise8BitTensor::Dequantize(Dtype to, const CpuOptions& options) const {
  ASSIGN_OR_RETURN(Tensor out, Tensor::Allocate(to, shape));
  RETURN_IF_ERROR(DequantizeBlockwise8Bit(codes.as<uint8_t>(), absmax.as<float>(), kDynamicMap,
                                          out.values(), options));
  return out;
}

int64_t Blockwise8BitTensor::bytes() const {
  return codes.bytes() + absmax.bytes() + int64_t{sizeof kDynamicMap};
}

}  // namespace blockfit
