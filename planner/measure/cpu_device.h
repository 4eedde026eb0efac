#ifndef BLOCKFIT_PLANNER_MEASURE_CPU_DEVICE_H_
#define BLOCKFIT_PLANNER_MEASURE_CPU_DEVICE_H_

#include <memory>

#include "cuda/device.h"

namespace blockfit {

// Host memory and the CPU kernels. Each buffer is a mapping of its own, without huge pages, and
// UsedBytes asks the operating system which of their pages it holds. The process's resident size
// would also count what malloc keeps and what other threads do, which is several percent of a
// block.
std::unique_ptr<Device> OpenCpu(int threads);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_MEASURE_CPU_DEVICE_H_
