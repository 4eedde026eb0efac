// A block has hundreds of millions of weights and each is needed twice, so the standard library's
// generators would take longer than all the rest. Here one 64-bit hash of a value's place picks
// four values from a table of the normal distribution's quantiles.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <memory>
#include <numbers>
#include <vector>

#include "absl/status/status.h"
#include "planner/measure/weight_source.h"
#include "quant/cpu/half.h"
#include "quant/cpu/parallel.h"
#include "quant/cpu/rules.h"

namespace blockfit {
namespace {

constexpr double kDeviation = 0.02;
constexpr int kCellBits = 16;
constexpr int kCells = 1 << kCellBits;
constexpr int kValuesPerHash = 64 / kCellBits;

// SplitMix64's output for the state after `index` steps.
uint64_t SplitMix(uint64_t seed, uint64_t index) {
  uint64_t bits = seed + (index + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

// The x that a standard normal value exceeds with probability `tail`, by Newton's method. The tail
// is convex from 0 on, so a `guess` between 0 and x converges.
double UpperQuantile(double tail, double guess) {
  double step = 1;
  while (std::abs(step) > 1e-7) {
    const double density = std::exp(-guess * guess / 2) / std::sqrt(2 * std::numbers::pi);
    step = (std::erfc(guess / std::numbers::sqrt2) / 2 - tail) / density;
    guess += step;
  }
  return guess;
}

class Random final : public WeightSource {
 public:
  Random(Dtype dtype, uint64_t seed, int threads)
      : WeightSource(dtype), seed_(seed), threads_(threads), cells_(kCells) {
    // Cells 2i and 2i + 1 are the i-th equal slices of probability from either end.
    double quantile = 0;
    for (int cell = kCells - 2; cell >= 0; cell -= 2) {
      quantile = UpperQuantile((cell + 1.0) / 2 / kCells, quantile);
      cells_[cell] = Encode(quantile);
      cells_[cell + 1] = Encode(-quantile);
    }
  }

 private:
  absl::Status ReadRows(const Weight& weight, int64_t first_row, Values out) override {
    constexpr int64_t kValuesPerTask = 1 << 16;
    uint64_t key = SplitMix(seed_, weight.copy);
    for (const char letter : weight.spec->name) key = SplitMix(key, static_cast<uint8_t>(letter));
    const int64_t start = first_row * weight.columns;
    ParallelFor(out.count, kValuesPerTask, threads_, [&](int64_t first, int64_t end) {
      if (out.dtype == Dtype::kFloat32) {
        Fill(key, start + first, start + end, static_cast<uint32_t*>(out.data) + first);
      } else {
        Fill(key, start + first, start + end, static_cast<uint16_t*>(out.data) + first);
      }
    });
    return absl::OkStatus();
  }

  template <typename Bits>
  void Fill(uint64_t key, uint64_t first, uint64_t end, Bits* out) const {
    for (uint64_t place = first; place < end;) {
      const uint64_t hash = SplitMix(key, place / kValuesPerHash);
      const uint64_t skip = place % kValuesPerHash;
      if (skip == 0 && place + kValuesPerHash <= end) {
#pragma GCC unroll 4
        for (int i = 0; i < kValuesPerHash; ++i) *out++ = Draw(hash, i);
        place += kValuesPerHash;
      } else {
        *out++ = Draw(hash, skip);
        ++place;
      }
    }
  }

  uint32_t Draw(uint64_t hash, int which) const {
    const uint64_t cell = (hash >> (which * kCellBits)) % kCells;
    return cell < 2 ? DrawFromTail(hash, cell) : cells_[cell];
  }

  // The two outermost cells reach to infinity, and they decide a long row's absmax.
  [[gnu::cold]] uint32_t DrawFromTail(uint64_t hash, uint64_t cell) const {
    const double within = (static_cast<double>(SplitMix(hash, 0) >> 32) + 0.5) / 0x1p32;
    const double quantile = UpperQuantile(within / kCells, /*guess=*/4);
    return Encode(cell == 0 ? quantile : -quantile);
  }

  uint32_t Encode(double standard) const {
    const auto value = static_cast<float>(standard * kDeviation);
    if (dtype() == Dtype::kFloat32) return BitsOfFloat(value);
    return dtype() == Dtype::kFloat16 ? Float16Bits(value) : Bfloat16Bits(value);
  }

  uint64_t seed_;
  int threads_;
  std::vector<uint32_t> cells_;
};

}  // namespace

std::unique_ptr<WeightSource> RandomWeights(Dtype dtype, uint64_t seed, int threads) {
  return std::make_unique<Random>(dtype, seed, threads);
}

}  // namespace blockfit
