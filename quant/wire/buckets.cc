#include "quant/wire/buckets.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "quant/base/rounding.h"
#include "quant/cpu/parallel.h"
#include "quant/layout/wire.h"

namespace blockfit {
namespace {

constexpr int kBuckets = kWireCodebookSize;
constexpr double kUniformRangeInDeviations = 6;
constexpr int64_t kLeastQuantileChunk = 100'000;

// The minimum, the 255 borders, and the maximum.
using Quantiles = std::array<float, kBuckets + 1>;

// Interpolated linearly, as NumPy does. Requires at least one value.
Quantiles QuantilesOf(std::vector<float> values) {
  std::ranges::sort(values);
  Quantiles quantiles{};
  for (int64_t i = 0; i <= kBuckets; ++i) {
    const int64_t position = i * (std::ssize(values) - 1);
    quantiles[i] = static_cast<float>(
        std::lerp(double{values[position / kBuckets]}, double{values[CeilDiv(position, kBuckets)]},
                  static_cast<double>(position % kBuckets) / kBuckets));
  }
  return quantiles;
}

}  // namespace

Moments MomentsOf(std::span<const float> values, int degrees_lost) {
  if (values.empty()) return {};
  const auto count = static_cast<double>(values.size());
  double sum = 0;
  for (float value : values) sum += value;
  const double mean = sum / count;
  double squares = 0;
  for (float value : values) squares += (value - mean) * (value - mean);
  return {mean, std::sqrt(squares / std::max(count - degrees_lost, 1.0))};
}

void AssignUniformBuckets(std::span<const float> values, std::span<uint8_t> indices) {
  const Moments moments = MomentsOf(values, /*degrees_lost=*/1);
  const double buckets_per_unit =
      moments.deviation == 0 ? 0 : kBuckets / (kUniformRangeInDeviations * moments.deviation);
  std::ranges::transform(values, indices.begin(), [&](float value) {
    const double bucket = std::rint((value - moments.mean) * buckets_per_unit) + (kBuckets / 2.0);
    return static_cast<uint8_t>(std::clamp(bucket, 0.0, kBuckets - 1.0));
  });
}

void AssignQuantileBuckets(std::span<const float> values, std::span<uint8_t> indices, int threads) {
  if (values.empty()) return;
  // hivemind's estimate: the quantiles of the quantiles of nearly equal chunks.
  const int64_t count = std::ssize(values);
  const int64_t chunk = CeilDiv(count, std::max<int64_t>(count / kLeastQuantileChunk, 1));
  std::vector<float> pooled(CeilDiv(count, chunk) * (kBuckets + 1));
  ParallelFor(count, chunk, threads, [&](int64_t first, int64_t end) {
    std::ranges::copy(QuantilesOf({values.begin() + first, values.begin() + end}),
                      pooled.begin() + (first / chunk * (kBuckets + 1)));
  });
  const Quantiles quantiles = QuantilesOf(pooled);

  ParallelFor(count, chunk, threads, [&](int64_t first, int64_t end) {
    for (int64_t i = first; i < end; ++i) {
      // std::lower_bound branches, and would mispredict every other step.
      int bucket = 0;
      for (int step = kBuckets / 2; step > 0; step /= 2) {
        bucket += step * static_cast<int>(values[i] > quantiles[bucket + step]);
      }
      indices[i] = static_cast<uint8_t>(bucket);
    }
  });
}

Codebook BucketMeans(std::span<const float> values, std::span<const uint8_t> indices) {
  std::array<double, kBuckets> sums{};
  std::array<double, kBuckets> counts{};
  for (size_t i = 0; i < values.size(); ++i) {
    sums[indices[i]] += values[i];
    ++counts[indices[i]];
  }
  Codebook means{};
  for (int i = 0; i < kBuckets; ++i)
    means[i] = static_cast<float>(sums[i] / std::max(counts[i], 1.0));
  return means;
}

}  // namespace blockfit
