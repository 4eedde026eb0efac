// Where the parts of a quantized tensor lie in a device's memory. Each has the
// size that its layout gives, and is aligned as its element type requires.

#ifndef BLOCKFIT_CUDA_PARTS_H_
#define BLOCKFIT_CUDA_PARTS_H_

#include <cstdint>

#include "quant/layout/blockwise.h"
#include "quant/layout/fp8.h"

namespace blockfit {

// A FourBitLayout. Quantizing writes every part, the two tables included.
struct Nf4Parts {
  uint8_t* codes = nullptr;
  uint8_t* absmax = nullptr;
  float* table = nullptr;
  float* nested_absmax = nullptr;
  float* nested_map = nullptr;
  float* offset = nullptr;
};

// What quantizing holds until the offset is known: for each group of blocks, their absmax in
// float32 and their sum in double. It must be aligned to 16 bytes.
constexpr int64_t Nf4ScratchBytes(int64_t elements) {
  return FourBitLayout{.elements = elements}.nested_blocks() * (4 * kNestedBlockSize + 8);
}

// Kernels index within a row in 32 bits.
inline constexpr int64_t kMaxDeviceColumns = int64_t{1} << 28;

// An Int8Layout.
struct Int8Parts {
  int64_t rows = 0;
  int8_t* codes = nullptr;
  float* absmax = nullptr;
};

// An Fp8Layout.
struct Fp8Parts {
  Fp8Format format = Fp8Format::kE4M3;
  int64_t rows = 0;
  uint8_t* codes = nullptr;
  uint8_t* transposed = nullptr;  // Null without a cached transpose.
  float* scale_inv = nullptr;
};

struct Fp8Scaling {
  // The scale that earlier steps chose. 0 is current scaling, which takes it
  // from this tensor's amax at the cost of a second read.
  float delayed_scale = 0;
  float* amax = nullptr;  // Receives the tensor's amax under either scaling.
};

}  // namespace blockfit

#endif  // BLOCKFIT_CUDA_PARTS_H_
