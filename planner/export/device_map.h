// accelerate's `device_map`: which device holds each module.

#ifndef BLOCKFIT_PLANNER_EXPORT_DEVICE_MAP_H_
#define BLOCKFIT_PLANNER_EXPORT_DEVICE_MAP_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "quant/base/json.h"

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

// Reads {"model.layers.0": 0, "model.layers.1": "cpu", "model.layers.2": "disk"}.
absl::StatusOr<DeviceMap> ReadDeviceMap(const JsonNode& map);

// `0`, `"cpu"` or `"disk"`: the same in JSON as in Python.
std::string DeviceLiteral(const MapDevice& device);

// The map as JSON, which is also a Python dict. An entry a line.
std::string DeviceMapLiteral(const DeviceMap& map);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_EXPORT_DEVICE_MAP_H_
