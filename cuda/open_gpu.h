#ifndef BLOCKFIT_CUDA_OPEN_GPU_H_
#define BLOCKFIT_CUDA_OPEN_GPU_H_

#include <memory>

#include "absl/status/statusor.h"
#include "cuda/device.h"

namespace blockfit {

// Loads the plugin and opens this thread's current GPU, by default the first visible one.
// Unavailable names what is missing: the driver, a GPU, the plugin or cuBLAS.
absl::StatusOr<std::unique_ptr<Device>> OpenGpu();

}  // namespace blockfit

#endif  // BLOCKFIT_CUDA_OPEN_GPU_H_
