// The kernels of kernels.h as plain loops over rules.h: the oracle that the
// vector and CUDA kernels are tested against. Sizes and dtypes are not checked,
// and NF4, INT8 and blockwise inputs must be finite.

#ifndef BLOCKFIT_QUANT_CPU_REFERENCE_H_
#define BLOCKFIT_QUANT_CPU_REFERENCE_H_

#include <cstdint>
#include <span>

#include "quant/cpu/buffers.h"
#include "quant/layout/fp8.h"

namespace blockfit::reference {

float LoadValue(ConstValues values, int64_t index);
void StoreValue(Values values, int64_t index, float value);

// Returns the nested offset.
float QuantizeNf4(ConstValues in, Nf4Buffers out);
void DequantizeNf4(ConstNf4Buffers in, Values out);

void QuantizeInt8(ConstValues in, std::span<int8_t> codes, std::span<float> absmax);
void DequantizeInt8(std::span<const int8_t> codes, std::span<const float> absmax, Values out);

void QuantizeBlockwise8Bit(ConstValues in, int64_t block_size, std::span<uint8_t> codes,
                           std::span<float> absmax);
void DequantizeBlockwise8Bit(std::span<const uint8_t> codes, std::span<const float> absmax,
                             int64_t block_size, Values out);

float Amax(ConstValues in);
void CastToFp8(ConstValues in, Fp8Format format, float scale, std::span<uint8_t> codes);
void CastFromFp8(std::span<const uint8_t> codes, Fp8Format format, float scale_inv, Values out);
void TransposeBytes(std::span<const uint8_t> in, int64_t rows, std::span<uint8_t> out);

}  // namespace blockfit::reference

#endif  // BLOCKFIT_QUANT_CPU_REFERENCE_H_
