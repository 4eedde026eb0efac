// This machine's GPUs, straight from the NVIDIA driver. That needs no toolkit and no plugin, and
// takes none of a GPU's memory.

#ifndef BLOCKFIT_CUDA_DRIVER_H_
#define BLOCKFIT_CUDA_DRIVER_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace blockfit {

struct LocalGpu {
  int index = 0;
  std::string name;         // "NVIDIA H100 80GB HBM3"
  int64_t total_bytes = 0;  // As CUDA reports it, which is less than nvidia-smi shows.
  int compute_major = 0;
  int compute_minor = 0;
  int64_t pci_address = 0;  // nvidia-smi numbers the cards in this order; CUDA, fastest first.
};

// Those that CUDA_VISIBLE_DEVICES leaves. Never empty: with no driver or no GPU, the result is
// Unavailable and says which is missing.
absl::StatusOr<std::vector<LocalGpu>> ListLocalGpus(const char* driver_library = "libcuda.so.1");

}  // namespace blockfit

#endif  // BLOCKFIT_CUDA_DRIVER_H_
