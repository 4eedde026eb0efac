// accelerate's `device_map`: which device holds each module.

#ifndef BLOCKFIT_PLANNER_EXPORT_DEVICE_MAP_H_
#define BLOCKFIT_PLANNER_EXPORT_DEVICE_MAP_H_

#include <cstdint>
#include <string>
#include <vector>

namespace blockfit {

struct MapDevice {
  enum class Kind : uint8_t { kGpu, kHost, kDisk };

  Kind kind = Kind::kGpu;
  int gpu = 0;  // For kGpu.

  bool operator==(const MapDevice&) const = default;
};

struct DeviceMapEntry {
  std::string module;  // As transformers names it in memory; "" is the model.
  MapDevice device;

  bool operator==(const DeviceMapEntry&) const = default;
};

using DeviceMap = std::vector<DeviceMapEntry>;

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_EXPORT_DEVICE_MAP_H_
