// The kernels and their launchers, compiled for the CPU.

#include "tests/cuda/shim/intrinsics.h"
// The intrinsics must come first.
#include "cuda/kernels/launchers.cu"  // NOLINT(bugprone-suspicious-include)
