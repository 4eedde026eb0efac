// Runs a CTA on one CPU thread, with a fiber for each of its threads. A warp runs as far as it can
// before the next one starts, so a missing barrier reads stale data every time.

#ifndef BLOCKFIT_TESTS_CUDA_SHIM_FIBERS_H_
#define BLOCKFIT_TESTS_CUDA_SHIM_FIBERS_H_

#include <array>
#include <cstdint>
#include <functional>

namespace blockfit::shim {

inline constexpr int kLanes = 32;

// False if some threads waited at a barrier or a warp exchange that others never reached.
[[nodiscard]] bool RunCta(int threads, const std::function<void()>& kernel);

// For the kernel to call.
int CurrentThread();
void Barrier();
// Gives every lane of the warp the values of all. They last until its next exchange.
const std::array<uint64_t, kLanes>& Exchange(uint64_t value);

}  // namespace blockfit::shim

#endif  // BLOCKFIT_TESTS_CUDA_SHIM_FIBERS_H_
