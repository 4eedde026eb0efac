#ifndef BLOCKFIT_PLANNER_MEASURE_HOST_MEMORY_H_
#define BLOCKFIT_PLANNER_MEASURE_HOST_MEMORY_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"

namespace blockfit {

// The memory that this process can still take without swapping or being killed: the least of what
// Linux calls available, what its control groups leave (a container's or a batch job's limit), and
// what `ulimit -v` leaves. /proc and /sys are looked for under `root`.
absl::StatusOr<int64_t> AvailableHostBytes(const std::string& root = "");

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_MEASURE_HOST_MEMORY_H_
