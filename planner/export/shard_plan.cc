#include "planner/export/shard_plan.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "boost/json.hpp"
#include "fmt/format.h"
#include "quant/base/json.h"
#include "quant/file/checkpoint.h"
#include "quant/file/safetensors.h"

namespace blockfit {
namespace {

// As the safetensors library does, puts the widest types first, which aligns every tensor.
void PlaceTensors(ShardPlan& shard, const std::map<std::string, std::string>& metadata) {
  std::vector<StoredTensor*> order;
  for (Conversion& conversion : shard.conversions) {
    for (StoredTensor& output : conversion.outputs) order.push_back(&output);
  }
  std::ranges::stable_sort(order, std::greater(),
                           [](const StoredTensor* tensor) { return tensor->type.block_bytes; });
  std::vector<StoredTensor> tensors;
  tensors.reserve(order.size());
  for (const StoredTensor* tensor : order) tensors.push_back(*tensor);
  shard.header = EncodeSafetensorsHeader(tensors, metadata);
  int64_t offset = std::ssize(shard.header);
  for (StoredTensor* tensor : order) tensor->offset = std::exchange(offset, offset + tensor->bytes);
}

}  // namespace

std::vector<ShardPlan> PlanShards(std::vector<Conversion> conversions, int64_t max_bytes,
                                  const std::map<std::string, std::string>& metadata) {
  std::vector<ShardPlan> shards;
  for (Conversion& conversion : conversions) {
    int64_t bytes = 0;
    for (const StoredTensor& output : conversion.outputs) bytes += output.bytes;
    if (shards.empty() || shards.back().data_bytes + bytes > max_bytes) shards.emplace_back();
    shards.back().data_bytes += bytes;
    shards.back().conversions.push_back(std::move(conversion));
  }
  for (size_t i = 0; i < shards.size(); ++i) {
    shards[i].name = shards.size() == 1
                         ? std::string(kOnlyShardName)
                         : fmt::format("model-{:05}-of-{:05}.safetensors", i + 1, shards.size());
    PlaceTensors(shards[i], metadata);
  }
  return shards;
}

std::string EncodeShardIndex(const std::vector<ShardPlan>& shards) {
  int64_t total = 0;
  boost::json::object files;
  for (const ShardPlan& shard : shards) {
    total += shard.data_bytes;
    for (const Conversion& conversion : shard.conversions) {
      for (const StoredTensor& output : conversion.outputs) files[output.name] = shard.name;
    }
  }
  return ToJsonText({{"metadata", boost::json::object{{"total_size", total}}},
                     {"weight_map", std::move(files)}},
                    /*pretty=*/true) +
         "\n";
}

}  // namespace blockfit
