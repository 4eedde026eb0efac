// Lays out the safetensors files of an output before any value is read.

#ifndef BLOCKFIT_PLANNER_EXPORT_SHARD_PLAN_H_
#define BLOCKFIT_PLANNER_EXPORT_SHARD_PLAN_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "planner/export/bitsandbytes.h"
#include "quant/file/checkpoint.h"

namespace blockfit {

inline constexpr std::string_view kOnlyShardName = "model.safetensors";
inline constexpr std::string_view kShardIndexName = "model.safetensors.index.json";

// One tensor of the input, and the tensors that it becomes.
struct Conversion {
  const StoredTensor* input = nullptr;
  std::optional<LinearWeight> linear;  // None for a plain copy.
  bool transposed = false;             // The input is [columns, rows].
  std::vector<StoredTensor> outputs;
};

struct ShardPlan {
  std::string name;
  std::string header;
  std::vector<Conversion> conversions;  // Their outputs have offsets in this file.
  int64_t data_bytes = 0;
};

// Keeps the order, and starts a new file before one would pass `max_bytes`. Each file's header
// holds `metadata`.
std::vector<ShardPlan> PlanShards(std::vector<Conversion> conversions, int64_t max_bytes,
                                  const std::map<std::string, std::string>& metadata);

// The text of the shards' index.
std::string EncodeShardIndex(const std::vector<ShardPlan>& shards);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_EXPORT_SHARD_PLAN_H_
