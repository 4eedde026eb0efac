// Tensors in bitsandbytes' formats, which own their buffers. Each is made from
// bfloat16, float16 or float32 values, and remembers that dtype and the shape.

#ifndef BLOCKFIT_QUANT_TENSOR_QUANTIZED_H_
#define BLOCKFIT_QUANT_TENSOR_QUANTIZED_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "quant/cpu/options.h"
#include "quant/layout/dtype.h"
#include "quant/tensor/tensor.h"

namespace blockfit {

// Nested NF4. The buffers have the dtypes and shapes of a checkpoint's tensors.
struct Nf4Tensor {
  static absl::StatusOr<Nf4Tensor> Quantize(const TensorView& in, const CpuOptions& options = {});
  absl::StatusOr<Tensor> Dequantize(Dtype to, const CpuOptions& options = {}) const;
  int64_t bytes() const;  // As resident in bitsandbytes: with both tables.

  Dtype dtype;
  Shape shape;
  Tensor codes;          // uint8 [ceil(elements / 2), 1]
  Tensor absmax;         // uint8 [blocks]
  Tensor nested_absmax;  // float32 [nested blocks]
  float offset;
};

// LLM.int8. A row runs along the last dimension.
struct Int8Tensor {
  static absl::StatusOr<Int8Tensor> Quantize(const TensorView& in, const CpuOptions& options = {});
  absl::StatusOr<Tensor> Dequantize(Dtype to, const CpuOptions& options = {}) const;
  int64_t bytes() const;

  Dtype dtype;
  Shape shape;
  Tensor codes;   // int8, of `shape`
  Tensor absmax;  // float32 [rows]
};

// Blockwise 8-bit in blocks of 4096, over kDynamicMap.
struct Blockwise8BitTensor {
  static absl::StatusOr<Blockwise8BitTensor> Quantize(const TensorView& in,
                                                      const CpuOptions& options = {});
  absl::StatusOr<Tensor> Dequantize(Dtype to, const CpuOptions& options = {}) const;
  int64_t bytes() const;  // With the map.

  Dtype dtype;
  Shape shape;
  Tensor codes;   // uint8, of `shape`
  Tensor absmax;  // float32 [blocks]
};

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_TENSOR_QUANTIZED_H_
