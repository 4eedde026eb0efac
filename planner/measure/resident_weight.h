#ifndef BLOCKFIT_PLANNER_MEASURE_RESIDENT_WEIGHT_H_
#define BLOCKFIT_PLANNER_MEASURE_RESIDENT_WEIGHT_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "cuda/device.h"
#include "cuda/parts.h"
#include "planner/measure/weight.h"
#include "quant/cpu/buffers.h"

namespace blockfit {

// A weight in a device's memory, with a buffer for each part of its layout as in bitsandbytes and
// TransformerEngine. The layout is plain, nested NF4, INT8 or an FP8 tensor.
class ResidentWeight {
 public:
  static std::vector<int64_t> BufferSizes(const Weight& weight);
  static int64_t ScratchBytes(const Weight& weight);
  static bool KeepsOriginal(const Weight& weight) {
    return !weight.format.quantized() || weight.format.keep_high_precision;
  }

  static absl::StatusOr<ResidentWeight> Allocate(Device& device, const Weight& weight);

  const Weight& weight() const { return weight_; }
  // Where KeepsOriginal, the place for the unquantized values.
  void* original() const { return buffers_.back().get(); }
  Fp8Parts fp8() const;

  // These two are for a quantized weight.
  absl::Status Quantize(Device& device, ConstValues values, void* scratch) const;
  absl::Status Dequantize(Device& device, Values values) const;

 private:
  explicit ResidentWeight(const Weight& weight) : weight_(weight) {}

  Nf4Parts nf4() const;
  Int8Parts int8() const;

  Weight weight_;
  std::vector<DeviceBuffer> buffers_;  // As in BufferSizes.
};

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_MEASURE_RESIDENT_WEIGHT_H_
