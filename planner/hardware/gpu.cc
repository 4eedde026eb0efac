#include "planner/hardware/gpu.h"

#include "absl/strings/str_cat.h"
#include "quant/base/units.h"

namespace blockfit {

std::string GpuLabel(const Gpu& gpu) {
  return gpu.name.empty() ? FormatBytes(gpu.memory_bytes) : gpu.name;
}

std::string VariantLabel(const Gpu& gpu) {
  return gpu.rates.variant.empty() ? GpuLabel(gpu) : gpu.rates.variant;
}

std::string ComputeCapabilityName(int compute_capability) {
  if (compute_capability == 0) return "";
  return absl::StrCat(compute_capability / 10, ".", compute_capability % 10);
}

}  // namespace blockfit
