// The layouts of bitsandbytes' blockwise formats. Both cut the flattened tensor
// into blocks, which cross rows; the last may be short. Each part of a layout
// is a buffer of its own, as in bitsandbytes.

#ifndef BLOCKFIT_QUANT_LAYOUT_BLOCKWISE_H_
#define BLOCKFIT_QUANT_LAYOUT_BLOCKWISE_H_

#include <cstdint>

#include "quant/layout/dtype.h"

namespace blockfit {

inline constexpr int kFourBitBlockSize = 64;
inline constexpr int kNestedBlockSize = 256;
inline constexpr int kBlockwise8BitBlockSize = 4096;

// One byte a value: value = map[code] * absmax[block].
struct Blockwise8BitLayout {
  int64_t elements = 0;
  int64_t block_size = kBlockwise8BitBlockSize;

  constexpr int64_t blocks() const { return CeilDiv(elements, block_size); }

  constexpr int64_t code_bytes() const { return elements; }
  constexpr int64_t absmax_bytes() const { return 4 * blocks(); }
  static constexpr int64_t map_bytes() { return int64_t{4} * 256; }

  constexpr int64_t bytes() const { return code_bytes() + absmax_bytes() + map_bytes(); }
};

// NF4 or FP4: value = table[code] * absmax[block]. The first value of a pair
// takes the high nibble, and an odd count is padded with the code of zero.
//
// When `nested`, absmax - offset is itself stored in blockwise 8-bit form, and
// otherwise in float32. The defaults are what blockfit calls `nf4`.
struct FourBitLayout {
  int64_t elements = 0;
  int64_t block_size = kFourBitBlockSize;
  bool nested = true;

  constexpr int64_t blocks() const { return CeilDiv(elements, block_size); }
  constexpr Blockwise8BitLayout nested_layout() const {
    return {.elements = blocks(), .block_size = kNestedBlockSize};
  }
  constexpr int64_t nested_blocks() const { return nested ? nested_layout().blocks() : 0; }

  constexpr int64_t code_bytes() const { return CeilDiv(elements, 2); }
  constexpr int64_t absmax_bytes() const {
    return nested ? nested_layout().code_bytes() : 4 * blocks();
  }
  static constexpr int64_t table_bytes() { return int64_t{4} * 16; }
  constexpr int64_t nested_absmax_bytes() const {
    return nested ? nested_layout().absmax_bytes() : 0;
  }
  constexpr int64_t nested_map_bytes() const {
    return nested ? Blockwise8BitLayout::map_bytes() : 0;
  }
  // A checkpoint has the offset in its quant_state text, not in a tensor.
  constexpr int64_t nested_offset_bytes() const { return nested ? 4 : 0; }

  constexpr int64_t bytes() const {
    return code_bytes() + absmax_bytes() + table_bytes() + nested_absmax_bytes() +
           nested_map_bytes() + nested_offset_bytes();
  }
};

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_LAYOUT_BLOCKWISE_H_
