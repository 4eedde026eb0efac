// Spreads a model over GPUs, host memory and disk, as accelerate runs it.
//
// Blocks fill the GPUs in order, then the host, then the disk. accelerate
// copies a spilled block to the first GPU for each forward pass, so that GPU
// also holds the largest spilled block, and the cache of them all. Everything
// outside the blocks stays on the first GPU. Without a GPU, the host takes its
// part.

#ifndef BLOCKFIT_PLANNER_EXPORT_SPILL_H_
#define BLOCKFIT_PLANNER_EXPORT_SPILL_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "planner/export/device_map.h"
#include "planner/footprint/footprint.h"
#include "planner/model/model.h"
#include "quant/layout/dtype.h"

namespace blockfit {

// What the loader does to the weights that it puts on a GPU.
enum class SpillQuant : uint8_t { kAsStored, kInt8, kNf4 };

Quant QuantOf(SpillQuant quant);

struct SpillRequest {
  // Each GPU's memory, as CUDA reports it.
  std::vector<int64_t> gpu_bytes;
  // The share of each GPU that weights and cache may take. The rest is for the
  // CUDA context and activations.
  double utilization = 0.9;
  int64_t host_bytes = 0;
  int64_t disk_bytes = 0;
  // The cache to leave room for.
  int64_t context = 4096;
  int64_t concurrency = 1;
  std::optional<Dtype> dtype;  // The config's by default, as in transformers.
  SpillQuant quant = SpillQuant::kAsStored;
};

// What one device holds. The three kinds of bytes add up to its load.
struct SpillTier {
  MapDevice device;
  int first_block = 0;
  int blocks = 0;
  int64_t weight_bytes = 0;
  int64_t cache_bytes = 0;
  int64_t staging_bytes = 0;  // For a block on its way to be run.
  int64_t capacity_bytes = 0;
};

// Where a recipe expects `offload` to have written the blocks that go to disk.
inline constexpr std::string_view kSuggestedOffloadFolder = "offload";

struct SpillResult {
  bool fits = false;
  std::string reason;  // Why not, with the figures.
  Dtype dtype = Dtype::kBfloat16;
  SpillQuant quant = SpillQuant::kAsStored;
  // The rest is empty unless the model fits.
  std::vector<SpillTier> tiers;  // GPUs, host, disk.
  DeviceMap device_map;
  // Weights that each forward pass copies from the host or the disk.
  int64_t streamed_bytes = 0;
  std::string recipe;  // Python that loads the model this way.
  std::vector<std::string> assumptions;
};

bool UsesDisk(const SpillResult& result);

absl::StatusOr<SpillResult> Spill(const Model& model, const SpillRequest& request);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_EXPORT_SPILL_H_
