#ifndef BLOCKFIT_CUDA_PLUGIN_GPU_H_
#define BLOCKFIT_CUDA_PLUGIN_GPU_H_

#include <memory>

#include "absl/status/statusor.h"
#include "cuda/blas.h"
#include "cuda/device.h"

namespace blockfit::cuda {

absl::StatusOr<std::unique_ptr<Device>> OpenCurrentGpu();

// `gpu` supplies cuBLASLt's workspace.
absl::StatusOr<std::unique_ptr<Blas>> OpenCublas(Device& gpu, int compute_major, int compute_minor);

}  // namespace blockfit::cuda

#endif  // BLOCKFIT_CUDA_PLUGIN_GPU_H_
