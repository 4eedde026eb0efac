#include "planner/measure/resident_weight.h"

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "quant/base/status_macros.h"
#include "quant/layout/blockwise.h"
#include "quant/layout/fp8.h"
#include "quant/layout/int8.h"

namespace blockfit {

std::vector<int64_t> ResidentWeight::BufferSizes(const Weight& weight) {
  const WeightFormat& format = weight.format;
  std::vector<int64_t> sizes;
  if (format.layout == Layout::kFourBit) {
    const FourBitLayout layout{.elements = weight.count()};
    sizes = {layout.code_bytes(),          layout.absmax_bytes(),     FourBitLayout::table_bytes(),
             layout.nested_absmax_bytes(), layout.nested_map_bytes(), layout.nested_offset_bytes()};
  } else if (format.layout == Layout::kInt8) {
    const Int8Layout layout{weight.rows, weight.columns};
    sizes = {layout.code_bytes(), layout.absmax_bytes()};
  } else if (format.layout == Layout::kFp8Tensor) {
    const Fp8Layout layout{weight.count(), format.cached_transpose};
    sizes = {layout.code_bytes(), Fp8Layout::scale_bytes()};
    if (format.cached_transpose) sizes.push_back(layout.transpose_bytes());
  }
  if (KeepsOriginal(weight)) sizes.push_back(DtypeBytes(format.dtype, weight.count()));
  return sizes;
}

int64_t ResidentWeight::ScratchBytes(const Weight& weight) {
  if (weight.format.layout == Layout::kFourBit) return Nf4ScratchBytes(weight.count());
  return weight.format.layout == Layout::kFp8Tensor ? sizeof(float) : 0;  // For the amax.
}

absl::StatusOr<ResidentWeight> ResidentWeight::Allocate(Device& device, const Weight& weight) {
  ResidentWeight resident(weight);
  for (const int64_t bytes : BufferSizes(weight)) {
    ASSIGN_OR_RETURN(resident.buffers_.emplace_back(), device.Allocate(bytes));
  }
  return resident;
}

Nf4Parts ResidentWeight::nf4() const {
  return {buffers_[0].get<uint8_t>(), buffers_[1].get<uint8_t>(), buffers_[2].get<float>(),
          buffers_[3].get<float>(),   buffers_[4].get<float>(),   buffers_[5].get<float>()};
}

Int8Parts ResidentWeight::int8() const {
  return {weight_.rows, buffers_[0].get<int8_t>(), buffers_[1].get<float>()};
}

Fp8Parts ResidentWeight::fp8() const {
  return {.format = Fp8Format::kE4M3,
          .rows = weight_.rows,
          .codes = buffers_[0].get<uint8_t>(),
          .transposed = weight_.format.cached_transpose ? buffers_[2].get<uint8_t>() : nullptr,
          .scale_inv = buffers_[1].get<float>()};
}

absl::Status ResidentWeight::Quantize(Device& device, ConstValues values, void* scratch) const {
  if (weight_.format.layout == Layout::kFourBit) return device.QuantizeNf4(values, nf4(), scratch);
  if (weight_.format.layout == Layout::kInt8) return device.QuantizeInt8(values, int8());
  return device.CastToFp8(values, {.amax = static_cast<float*>(scratch)}, fp8());
}

absl::Status ResidentWeight::Dequantize(Device& device, Values values) const {
  if (weight_.format.layout == Layout::kFourBit) return device.DequantizeNf4(nf4(), values);
  if (weight_.format.layout == Layout::kInt8) return device.DequantizeInt8(int8(), values);
  return device.CastFromFp8(fp8(), values);
}

}  // namespace blockfit
