// What is asked of a service, and how long its users will wait.

#ifndef BLOCKFIT_PLANNER_WORKLOAD_TRAFFIC_H_
#define BLOCKFIT_PLANNER_WORKLOAD_TRAFFIC_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "planner/workload/lengths.h"

namespace blockfit {

// How users, who each send a request when their last is answered, are spread in time.
enum class Arrivals : uint8_t {
  kStaggered,
  kTogether,  // They start at once and stay in step, as equal lengths keep them in a benchmark.
};

// The part of each request that a set-up serves, where prefill is split from decoding.
enum class Phase : uint8_t { kBoth, kPrefill, kDecode };

struct Traffic {
  Lengths input;
  Lengths output;
  // Requests a second, arriving at random. Unset: the plan's `concurrency` users.
  std::optional<double> rate;
  Arrivals arrivals = Arrivals::kStaggered;
  // The run starts empty and ends after this many, as a benchmark does.
  std::optional<int64_t> requests;
  Phase phase = Phase::kBoth;
};

enum class Latency : uint8_t { kFirstToken, kPerToken };

struct LatencyLimit {
  Latency latency = Latency::kPerToken;
  double seconds = 0;
  std::optional<double> percentile;  // As a share. Unset: the limit is on the mean.
};

absl::StatusOr<Arrivals> ParseArrivals(std::string_view text);
std::string_view ArrivalsName(Arrivals arrivals);
absl::StatusOr<Phase> ParsePhase(std::string_view text);
std::string_view PhaseName(Phase phase);
std::string_view LatencyName(Latency latency);  // "ttft" or "tpot".

// Reads "5/s", "300/min", "2000/h" or "1e6/day". A bare number is for a second.
absl::StatusOr<double> ParseRate(std::string_view text);

// Reads "50ms", "p99=2s" or "p50=1s,p99=5s".
absl::StatusOr<std::vector<LatencyLimit>> ParseLimits(Latency latency, std::string_view text);

// "15.1 ms", "2.40 s".
std::string FormatSeconds(double seconds);

// "p99 time to first token", "mean time per token".
std::string LimitLabel(const LatencyLimit& limit);

// The whole lengths of the requests that run at any moment, none above `context`. A request with a
// long answer stays longer, and so counts for more.
std::vector<LengthShare> RunningLengths(const Traffic& traffic, int64_t context);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_WORKLOAD_TRAFFIC_H_
