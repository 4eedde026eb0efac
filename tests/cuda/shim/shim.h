// The CPU shim: the plugin's own kernels and host code, over a stand-in for the CUDA runtime. It
// checks indexing, barriers, arithmetic and error handling, also under AddressSanitizer. It cannot
// check what nvcc generates, cuBLAS or speed.

#ifndef BLOCKFIT_TESTS_CUDA_SHIM_SHIM_H_
#define BLOCKFIT_TESTS_CUDA_SHIM_SHIM_H_

#include <cstdint>

#include "cuda/plugin/gpu.h"  // IWYU pragma: export

namespace blockfit::shim {

// The GPU that cuda::OpenCurrentGpu opens under the shim.
struct Machine {
  int compute_major = 9;
  int compute_minor = 0;
  int64_t total_bytes = int64_t{1} << 30;
  int64_t context_bytes = int64_t{1} << 20;
  int64_t workspace_bytes = 8192;
  int64_t granule = 512;  // Allocations are rounded up to this.

  bool runs_kernels = true;

  int allocations = 0;    // So far.
  int calls = 0;          // Of the runtime and the kernels, so far.
  int failing_call = -1;  // This one fails.
  int live_objects = 0;   // Allocations and events.
  int64_t allocated_bytes = 0;
};

Machine& TheMachine();

// Counts a call, and says whether it is to fail.
inline bool CallFails() { return TheMachine().calls++ == TheMachine().failing_call; }

}  // namespace blockfit::shim

#endif  // BLOCKFIT_TESTS_CUDA_SHIM_SHIM_H_
