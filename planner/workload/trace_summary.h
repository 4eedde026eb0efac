// A trace as lengths and a rate, which is what a plan takes.

#ifndef BLOCKFIT_PLANNER_WORKLOAD_TRACE_SUMMARY_H_
#define BLOCKFIT_PLANNER_WORKLOAD_TRACE_SUMMARY_H_

#include <array>
#include <cstdint>
#include <istream>
#include <string_view>

#include "absl/status/statusor.h"
#include "planner/workload/lengths.h"
#include "planner/workload/trace.h"

namespace blockfit {

struct TraceSummary {
  // The requests a second that serve every burst, if a request may wait so many seconds. At least
  // `peak_rate`.
  double RateToClearBursts(double wait) const;

  TraceFacts facts;
  int64_t requests = 0;
  Lengths input;  // Each within 3% of the trace's own.
  Lengths output;
  int64_t longest = 0;  // Of whole requests.
  // Requests a second: over the whole trace (0 if it takes no time), and in its busiest minute.
  double mean_rate = 0;
  double peak_rate = 0;
  struct Burst {
    double seconds = 0;
    double requests = 0;  // The most in so long a time.
  };
  std::array<Burst, 3> bursts = {{{1}, {10}, {60}}};
};

absl::StatusOr<TraceSummary> SummarizeTrace(std::istream& input, std::string_view name);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_WORKLOAD_TRACE_SUMMARY_H_
