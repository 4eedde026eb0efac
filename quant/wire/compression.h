// The `buffer` field of a message, under each compression type.

#ifndef BLOCKFIT_QUANT_WIRE_COMPRESSION_H_
#define BLOCKFIT_QUANT_WIRE_COMPRESSION_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "quant/cpu/options.h"
#include "quant/layout/dtype.h"
#include "quant/layout/wire.h"
#include "quant/tensor/tensor.h"

namespace blockfit {

// For a shape that ElementCount accepts.
WireLayout WireLayoutOf(Compression compression, Dtype dtype, std::span<const int64_t> shape,
                        bool legacy_bfloat16);

// Returns the buffer as a tensor of bytes.
absl::StatusOr<Tensor> Compress(const TensorView& in, Compression compression, bool legacy_bfloat16,
                                const CpuOptions& cpu);

// Trusts none of its arguments.
absl::StatusOr<Tensor> Decompress(std::string_view buffer, Compression compression, Dtype dtype,
                                  Shape shape, const CpuOptions& cpu);

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_WIRE_COMPRESSION_H_
