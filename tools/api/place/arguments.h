// The request of `place`, which has four forms.

#ifndef BLOCKFIT_TOOLS_API_PLACE_ARGUMENTS_H_
#define BLOCKFIT_TOOLS_API_PLACE_ARGUMENTS_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "planner/plan/request.h"
#include "quant/base/json.h"
#include "tools/api/plan/gpu_source.h"

namespace blockfit {

struct PlaceArguments {
  std::vector<std::string_view> given;  // The names of the options that were set.
  GpuSource catalogue;
  GpuList cards;
  PlanRequest workload;

  bool reorder = false;
  std::optional<JsonDocument> swarm;
  std::optional<int64_t> num_blocks;
  std::optional<int64_t> host_bytes;
  std::optional<int64_t> disk_bytes;
  std::optional<JsonDocument> fleet;
};

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_PLACE_ARGUMENTS_H_
