#include "planner/export/device_map.h"

#include <iterator>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "fmt/format.h"
#include "quant/base/json.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"

namespace blockfit {
namespace {

using Kind = MapDevice::Kind;

absl::StatusOr<MapDevice> ReadDevice(const JsonNode& node) {
  const std::string text = absl::AsciiStrToLower(node.Text().value_or(""));
  if (text == "cpu") return MapDevice{Kind::kHost};
  if (text == "disk") return MapDevice{Kind::kDisk};
  int gpu = 0;
  if (text == "cuda" ||
      (absl::SimpleAtoi(absl::StripPrefix(text, "cuda:"), &gpu) && gpu >= 0 && gpu < kMaxGpus)) {
    return MapDevice{Kind::kGpu, gpu};
  }
  return node.Error(R"(expected a GPU's number, "cpu" or "disk")");
}

}  // namespace

absl::StatusOr<DeviceMap> ReadDeviceMap(const JsonNode& map) {
  ASSIGN_OR_RETURN(const auto members, map.Members());
  DeviceMap entries;
  for (const auto& [module, node] : members) {
    ASSIGN_OR_RETURN(const MapDevice device, ReadDevice(node));
    entries.push_back({std::string(module), device});
  }
  return entries;
}

std::string DeviceLiteral(const MapDevice& device) {
  if (device.kind == Kind::kGpu) return fmt::to_string(device.gpu);
  return device.kind == Kind::kHost ? R"("cpu")" : R"("disk")";
}

std::string DeviceMapLiteral(const DeviceMap& map) {
  std::string text = "{";
  for (const DeviceMapEntry& entry : map) {
    fmt::format_to(std::back_inserter(text), "{}\n    {:?}: {}", text.size() > 1 ? "," : "",
                   entry.module, DeviceLiteral(entry.device));
  }
  return text + "\n}";
}

}  // namespace blockfit
