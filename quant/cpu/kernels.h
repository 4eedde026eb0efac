// The CPU kernels. They write into the caller's buffers, whose sizes must be
// exactly those of the format's layout, and touch nothing beyond them. A wrong
// size or dtype is InvalidArgument. rules.h defines the bytes that they write.

#ifndef BLOCKFIT_QUANT_CPU_KERNELS_H_
#define BLOCKFIT_QUANT_CPU_KERNELS_H_

#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "quant/cpu/buffers.h"
#include "quant/cpu/options.h"
#include "quant/layout/fp8.h"

namespace blockfit {

// Nested NF4 in blocks of 64. Returns the nested offset. A NaN or infinite
// value is InvalidArgument and leaves the buffers unspecified.
absl::StatusOr<float> QuantizeNf4(ConstValues in, Nf4Buffers out, const CpuOptions& options = {});
absl::Status DequantizeNf4(ConstNf4Buffers in, Values out, const CpuOptions& options = {});

// Row-wise INT8, with one row for each element of `absmax`. A value that is NaN
// or beyond float16's range is InvalidArgument, likewise.
absl::Status QuantizeInt8(ConstValues in, std::span<int8_t> codes, std::span<float> absmax,
                          const CpuOptions& options = {});
absl::Status DequantizeInt8(std::span<const int8_t> codes, std::span<const float> absmax,
                            Values out, const CpuOptions& options = {});

// Blockwise 8-bit in blocks of 4096. Encoding uses kDynamicMap and refuses NaN
// and infinity, likewise. Decoding uses the map that came with the codes.
absl::Status QuantizeBlockwise8Bit(ConstValues in, std::span<uint8_t> codes,
                                   std::span<float> absmax, const CpuOptions& options = {});
absl::Status DequantizeBlockwise8Bit(std::span<const uint8_t> codes, std::span<const float> absmax,
                                     std::span<const float, 256> map, Values out,
                                     const CpuOptions& options = {});

// The largest magnitude, skipping NaN.
absl::StatusOr<float> Amax(ConstValues in, const CpuOptions& options = {});

// Encodes in * scale, and returns the Amax of `in` from the same pass. The
// scale must be positive and finite.
absl::StatusOr<float> CastToFp8(ConstValues in, Fp8Format format, float scale,
                                std::span<uint8_t> codes, const CpuOptions& options = {});
// The same for a matrix of `rows` rows, also writing the codes transposed.
absl::StatusOr<float> CastTransposeToFp8(ConstValues in, int64_t rows, Fp8Format format,
                                         float scale, std::span<uint8_t> codes,
                                         std::span<uint8_t> transposed,
                                         const CpuOptions& options = {});
absl::Status CastFromFp8(std::span<const uint8_t> codes, Fp8Format format, float scale_inv,
                         Values out, const CpuOptions& options = {});

// Transposes a matrix of bytes that has `rows` rows.
absl::Status TransposeBytes(std::span<const uint8_t> in, int64_t rows, std::span<uint8_t> out,
                            const CpuOptions& options = {});

// Casts among bfloat16, float16 and float32, to nearest-even, as PyTorch does.
absl::Status ConvertValues(ConstValues in, Values out, const CpuOptions& options = {});

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_CPU_KERNELS_H_
