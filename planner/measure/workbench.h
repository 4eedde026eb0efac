#ifndef BLOCKFIT_PLANNER_MEASURE_WORKBENCH_H_
#define BLOCKFIT_PLANNER_MEASURE_WORKBENCH_H_

#include <cstdint>
#include <functional>
#include <string_view>

#include "absl/status/statusor.h"
#include "cuda/device.h"
#include "planner/measure/weight.h"
#include "planner/measure/weight_source.h"

namespace blockfit {

// What each step of a measurement works with.
struct Workbench {
  Device& device;
  WeightSource& source;
  int threads = 1;
  // Told of each weight as a step starts on it.
  std::function<void(std::string_view step, const Weight& weight)> announce;

  // Like Device::Allocate, but for no bytes it gives no buffer.
  absl::StatusOr<DeviceBuffer> Allocate(int64_t bytes) const {
    return bytes == 0 ? DeviceBuffer() : device.Allocate(bytes);
  }
};

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_MEASURE_WORKBENCH_H_
