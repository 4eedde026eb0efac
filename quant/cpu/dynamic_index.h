// DynamicCode over kDynamicMap as one table look-up, where a binary search would
// take eight.
//
// A float's sign, exponent and top six mantissa bits name a bucket so narrow
// that at most one midpoint lies in it. The bucket's entry holds its lowest code
// above the other 17 bits, and in them the distance from that midpoint to the
// bucket's end. Adding the value's own position in the bucket thus carries into
// the code exactly when the value is past the midpoint.

#ifndef BLOCKFIT_QUANT_CPU_DYNAMIC_INDEX_H_
#define BLOCKFIT_QUANT_CPU_DYNAMIC_INDEX_H_

#include <cstdint>

namespace blockfit {

inline constexpr int kDynamicPositionBits = 17;
inline constexpr int32_t kDynamicPositionMask = (1 << kDynamicPositionBits) - 1;

// Indexed by bits >> kDynamicPositionBits. A position is the remaining bits,
// inverted in negative values so that it grows with the value. Built on first
// use; values in [-1, 1] touch about 6 KiB of it.
const int32_t* DynamicIndex();

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_CPU_DYNAMIC_INDEX_H_
