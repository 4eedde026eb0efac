// The statistics behind hivemind's lossy types. Sums are in double, so they may differ from
// hivemind's float32 ones in the last bits.

#ifndef BLOCKFIT_QUANT_WIRE_BUCKETS_H_
#define BLOCKFIT_QUANT_WIRE_BUCKETS_H_

#include <array>
#include <cstdint>
#include <span>

#include "quant/layout/wire.h"

namespace blockfit {

struct Moments {
  double mean = 0;
  double deviation = 0;
};

// `degrees_lost` is 0 for a population's deviation and 1 for a sample's. Too few values give 0.
Moments MomentsOf(std::span<const float> values, int degrees_lost);

// These write each finite value's bucket to `indices`, which is as long as `values`.

// Equal steps over three deviations on either side of the mean.
void AssignUniformBuckets(std::span<const float> values, std::span<uint8_t> indices);
// About as many values in each. A value on a border goes down.
void AssignQuantileBuckets(std::span<const float> values, std::span<uint8_t> indices, int threads);

using Codebook = std::array<float, kWireCodebookSize>;

// 0 for an empty bucket.
Codebook BucketMeans(std::span<const float> values, std::span<const uint8_t> indices);

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_WIRE_BUCKETS_H_
