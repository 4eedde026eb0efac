#ifndef BLOCKFIT_PLANNER_HARDWARE_GPU_H_
#define BLOCKFIT_PLANNER_HARDWARE_GPU_H_

#include <cstdint>
#include <string>

namespace blockfit {

enum class GpuVendor : uint8_t { kNvidia, kAmd };

// One accelerator, as an engine sees it.
struct Gpu {
  // Such as "h100-80gb". Empty for a card known only by its memory.
  std::string name;
  // The total that CUDA reports. Engines budget from this, and it is a few
  // hundred MiB below nvidia-smi's figure.
  int64_t memory_bytes = 0;
  // `memory_bytes` was worked out from another figure, not seen in a log.
  bool memory_inferred = false;
  // Major x 10 + minor: 90 for an H100. 0 when unknown, and on AMD.
  int compute_capability = 0;
  GpuVendor vendor = GpuVendor::kNvidia;
  // The host's processes draw on the same memory.
  bool unified_memory = false;

  // Of the card's compute and bandwidth; below 1 for a MIG slice.
  double share = 1;

  friend bool operator==(const Gpu&, const Gpu&) = default;
};

// Its name, or its memory if it has none.
std::string GpuLabel(const Gpu& gpu);

// "9.0"; empty when unknown.
std::string ComputeCapabilityName(int compute_capability);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_HARDWARE_GPU_H_
