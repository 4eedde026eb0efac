#include "planner/measure/distance.h"

#include <array>
#include <cstdint>
#include <numeric>
#include <vector>

#include "absl/status/status.h"
#include "quant/base/rounding.h"
#include "quant/base/status_macros.h"
#include "quant/cpu/kernels.h"
#include "quant/cpu/parallel.h"

namespace blockfit {
namespace {

constexpr int64_t kDistancePiece = 4096;
// Independent sums, which the compiler can keep in vector registers.
constexpr int kSums = 4;

}  // namespace

absl::Status Distance::AddPiece(ConstValues exact, ConstValues approximate) {
  std::array<float, kDistancePiece> x{};
  std::array<float, kDistancePiece> y{};
  RETURN_IF_ERROR(ConvertValues(exact, {Dtype::kFloat32, x.data(), exact.count}));
  RETURN_IF_ERROR(ConvertValues(approximate, {Dtype::kFloat32, y.data(), exact.count}));
  std::array<double, kSums> errors{};
  std::array<double, kSums> norms{};
  for (int64_t first = 0; first < exact.count; first += kSums) {
#pragma GCC unroll 4
    for (int i = 0; i < kSums; ++i) {
      const double value = x[first + i];
      const double error = value - y[first + i];
      errors[i] += error * error;
      norms[i] += value * value;
    }
  }
  squared_error_ += std::reduce(errors.begin(), errors.end());
  squared_norm_ += std::reduce(norms.begin(), norms.end());
  return absl::OkStatus();
}

absl::Status Distance::Add(ConstValues exact, ConstValues approximate, int threads) {
  constexpr int64_t kPiecesPerTask = 16;
  std::vector<Distance> pieces(CeilDiv(exact.count, kDistancePiece));
  std::vector<absl::Status> statuses(pieces.size());
  ParallelFor(std::ssize(pieces), kPiecesPerTask, threads, [&](int64_t first, int64_t end) {
    for (int64_t i = first; i < end; ++i) {
      statuses[i] = pieces[i].AddPiece(exact.Slice(i * kDistancePiece, kDistancePiece),
                                       approximate.Slice(i * kDistancePiece, kDistancePiece));
    }
  });
  for (int64_t i = 0; i < std::ssize(pieces); ++i) {
    RETURN_IF_ERROR(statuses[i]);
    squared_error_ += pieces[i].squared_error_;
    squared_norm_ += pieces[i].squared_norm_;
  }
  return absl::OkStatus();
}

}  // namespace blockfit
