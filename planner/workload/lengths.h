// How long requests are.

#ifndef BLOCKFIT_PLANNER_WORKLOAD_LENGTHS_H_
#define BLOCKFIT_PLANNER_WORKLOAD_LENGTHS_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace blockfit {

// One part of a mix of request lengths.
struct LengthShare {
  int64_t tokens = 0;
  double share = 0;  // The shares of a mix sum to 1.
};

// Reads "2k:70%,32k:30%". Shares are percentages that sum to 100, or fractions that sum to 1.
absl::StatusOr<std::vector<LengthShare>> ParseLengths(std::string_view text);

// Reads "p99" or "p99.9", as a share between 0 and 1.
absl::StatusOr<double> ParsePercentile(std::string_view text);

// The value that a standard normal variable stays below with this probability.
double NormalScore(double share);

// A distribution of lengths in tokens. Immutable, and cheap to copy.
class Lengths {
 public:
  // Every request has this length.
  explicit Lengths(int64_t tokens = 1);
  // Requires at least one part. Shares may be on any scale.
  explicit Lengths(std::vector<LengthShare> parts);

  // Reads "400", a mix, or percentiles such as "p50=2k,p99=30k". Those are joined by log-normal
  // pieces, which end at p99.9 unless a higher percentile is given.
  static absl::StatusOr<Lengths> Parse(std::string_view text);

  double mean() const;
  double mean_square() const;
  // The variance over the square of the mean.
  double spread() const { return mean_square() / (mean() * mean()) - 1; }
  int64_t longest() const;
  // The longest that was named outright: a context has to hold this one.
  int64_t longest_stated() const;
  // The least length that this share of requests stays within.
  int64_t Quantile(double share) const;
  // About ten parts at most, with the same mean and nearly the same spread.
  std::span<const LengthShare> outline() const;

  // The same, with longer requests cut to `most` tokens.
  Lengths CutTo(int64_t most) const;
  // "400", or "mean 3,901, p50 2,000, p99 30,000".
  std::string Describe() const;

 private:
  struct Table;

  Lengths(std::vector<LengthShare> parts, int64_t longest_stated);

  std::shared_ptr<const Table> table_;
};

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_WORKLOAD_LENGTHS_H_
