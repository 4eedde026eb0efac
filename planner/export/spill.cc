#include "planner/export/spill.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "fmt/format.h"
#include "planner/export/device_map.h"
#include "planner/export/loader.h"
#include "planner/export/recipe.h"
#include "planner/footprint/footprint.h"
#include "planner/inventory/inventory.h"
#include "planner/model/model.h"
#include "quant/base/checked.h"
#include "quant/base/errors.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"
#include "quant/base/units.h"
#include "quant/file/checkpoint.h"
#include "quant/layout/dtype.h"

namespace blockfit {
namespace {

using Kind = MapDevice::Kind;

struct BlockCost {
  int64_t resident = 0;  // Its weights on a device that runs it.
  int64_t spilled = 0;   // Its weights anywhere else, where they are never quantized.
  int64_t cache = 0;
};

// No sum of these overflows.
struct Costs {
  int64_t outer = 0;  // All but the blocks.
  std::vector<BlockCost> blocks;
};

absl::Status CheckRequest(const Model& model, const Loader& loader, const SpillRequest& request) {
  if (std::ssize(request.gpu_bytes) > kMaxGpus) {
    return BadInput("more GPUs than the limit of {}", FormatCount(kMaxGpus));
  }
  if (std::isnan(request.utilization) || request.utilization <= 0 || request.utilization > 1) {
    return BadInput("utilization is {}: it must be above 0 and at most 1", request.utilization);
  }
  if (request.context < 1 || request.concurrency < 1) {
    return BadInput("context and concurrency must be at least 1");
  }
  if (request.host_bytes < 0 || request.disk_bytes < 0 ||
      std::ranges::any_of(request.gpu_bytes, [](int64_t bytes) { return bytes < 0; })) {
    return BadInput("a size is negative");
  }
  if (std::ranges::any_of(request.gpu_bytes, [](int64_t bytes) { return bytes > kMaxGpuBytes; })) {
    return BadInput("a GPU's memory is past the limit of {}", FormatBytes(kMaxGpuBytes));
  }
  if (request.gpu_bytes.empty() && request.host_bytes == 0) {
    return BadInput(
        "accelerate rejects a device map that is all on disk; give a GPU or host memory");
  }
  if (model.checkpoint() != nullptr && model.checkpoint()->format == CheckpointFormat::kGguf) {
    return BadInput("{}: a GGUF checkpoint, which transformers does not hold as it is stored",
                    model.name());
  }
  if (request.quant == SpillQuant::kAsStored) return absl::OkStatus();
  if (model.is_quantized()) return BadInput("transformers cannot quantize a quantized model again");
  return loader.CheckQuantizable();
}

absl::StatusOr<Costs> ComputeCosts(const Model& model, const SpillRequest& request, Dtype dtype) {
  ASSIGN_OR_RETURN(
      const Footprint resident,
      ComputeFootprint(
          model, {.dtype = dtype, .quant = QuantOf(request.quant), .quantize_experts = false}));
  ASSIGN_OR_RETURN(const Footprint spilled, ComputeFootprint(model, {.dtype = dtype}));
  Costs costs = {.outer = resident.weight_bytes + resident.buffer_bytes};
  Checked sum = Checked(costs.outer) + Checked(spilled.weight_bytes + spilled.buffer_bytes) * 2;
  for (int index = 0; index < resident.num_blocks(); ++index) {
    const BlockFootprint& block = resident.block(index);
    ASSIGN_OR_RETURN(const BlockCache cache, CacheOf(*block.inventory, dtype, dtype));
    const int64_t tokens = std::min(request.context, cache.window.value_or(request.context));
    const Checked cache_bytes =
        (Checked(tokens) * cache.bytes_per_token + cache.state_bytes) * request.concurrency;
    costs.blocks.push_back(
        {.resident = block.bytes + block.buffer_bytes,
         .spilled = spilled.block(index).bytes + spilled.block(index).buffer_bytes,
         .cache = cache_bytes.ValueOr(0)});
    costs.outer -= costs.blocks.back().resident;
    sum += cache_bytes;
  }
  RETURN_IF_ERROR(sum.Value("the size of the cache").status());
  return costs;
}

int64_t Load(const SpillTier& tier) {
  return tier.weight_bytes + tier.cache_bytes + tier.staging_bytes;
}

int End(const SpillTier& tier) { return tier.first_block + tier.blocks; }

int64_t LargestSpilled(std::span<const BlockCost> blocks) {
  return blocks.empty() ? 0 : std::ranges::max(blocks, {}, &BlockCost::spilled).spilled;
}

// The devices that run blocks, still empty.
std::vector<SpillTier> Runners(const SpillRequest& request) {
  if (request.gpu_bytes.empty())
    return {{.device = {Kind::kHost}, .capacity_bytes = request.host_bytes}};
  std::vector<SpillTier> tiers;
  for (const int64_t bytes : request.gpu_bytes) {
    const auto usable = static_cast<int64_t>(static_cast<double>(bytes) * request.utilization);
    tiers.push_back(
        {.device = {Kind::kGpu, static_cast<int>(tiers.size())}, .capacity_bytes = usable});
  }
  return tiers;
}

// Fills the runners with up to `kept` blocks, after making room to run those from `kept` on.
std::vector<SpillTier> FillRunners(std::vector<SpillTier> tiers, const Costs& costs, int kept) {
  const std::span<const BlockCost> spilled = std::span(costs.blocks).subspan(kept);
  tiers.front().weight_bytes = costs.outer;
  tiers.front().staging_bytes = LargestSpilled(spilled);
  for (const BlockCost& block : spilled) tiers.front().cache_bytes += block.cache;
  int next = 0;
  for (SpillTier& tier : tiers) {
    tier.first_block = next;
    for (; next < kept; ++next, ++tier.blocks) {
      const BlockCost& block = costs.blocks[next];
      if (Load(tier) + block.resident + block.cache > tier.capacity_bytes) break;
      tier.weight_bytes += block.resident;
      tier.cache_bytes += block.cache;
    }
  }
  return tiers;
}

// Keeping fewer blocks never makes room for more, so counting down stops at the most that fit.
std::vector<SpillTier> KeepMostBlocks(const SpillRequest& request, const Costs& costs) {
  const std::vector<SpillTier> runners = Runners(request);
  for (auto kept = static_cast<int>(costs.blocks.size());;) {
    std::vector<SpillTier> tiers = FillRunners(runners, costs, kept);
    if (End(tiers.back()) == kept) return tiers;
    kept = End(tiers.back());
  }
}

SpillTier FillStore(Kind kind, int64_t capacity, int64_t staging, const Costs& costs,
                    int first_block) {
  SpillTier tier = {.device = {kind},
                    .first_block = first_block,
                    .staging_bytes = staging,
                    .capacity_bytes = capacity};
  for (const BlockCost& block : std::span(costs.blocks).subspan(first_block)) {
    if (Load(tier) + block.spilled > capacity) break;
    tier.weight_bytes += block.spilled;
    ++tier.blocks;
  }
  return tier;
}

void AddStores(const SpillRequest& request, const Costs& costs, std::vector<SpillTier>& tiers) {
  const int kept = End(tiers.back());
  if (!request.gpu_bytes.empty() && request.host_bytes > 0) {
    SpillTier host = FillStore(Kind::kHost, request.host_bytes, 0, costs, kept);
    if (End(host) < std::ssize(costs.blocks) && request.disk_bytes > 0) {
      // A block on disk passes through the host.
      const int64_t staging = LargestSpilled(std::span(costs.blocks).subspan(kept));
      host = FillStore(Kind::kHost, request.host_bytes, std::min(staging, request.host_bytes),
                       costs, kept);
    }
    tiers.push_back(host);
  }
  if (request.disk_bytes > 0) {
    tiers.push_back(FillStore(Kind::kDisk, request.disk_bytes, 0, costs, End(tiers.back())));
  }
}

// Empty if everything has a place.
std::string Shortfall(const std::vector<SpillTier>& tiers, const Costs& costs) {
  const SpillTier& first = tiers.front();
  if (Load(first) > first.capacity_bytes) {
    return fmt::format(
        "{} offers {}, but needs {}: {} of weights outside the blocks, {} of cache and {} to run a "
        "spilled block.",
        first.device.kind == Kind::kGpu ? "The first GPU" : "The host",
        FormatBytes(first.capacity_bytes), FormatBytes(Load(first)),
        FormatBytes(first.weight_bytes), FormatBytes(first.cache_bytes),
        FormatBytes(first.staging_bytes));
  }
  const std::span<const BlockCost> homeless = std::span(costs.blocks).subspan(End(tiers.back()));
  if (homeless.empty()) return {};
  int64_t bytes = 0;
  for (const BlockCost& block : homeless) bytes += block.spilled;
  return fmt::format("There is no room for the last {} ({}); add host memory or disk.",
                     FormatCount(std::ssize(homeless), "block"), FormatBytes(bytes));
}

absl::Status CheckLoaderAccepts(const Model& model, const Loader& loader,
                                const SpillRequest& request, const SpillResult& result) {
  if (result.streamed_bytes == 0) return absl::OkStatus();
  if (model.is_quantized()) {
    return BadInput(
        "transformers cannot spill blocks that are stored quantized, and {} of them find no "
        "room; add GPUs, or start from the unquantized model",
        FormatBytes(result.streamed_bytes));
  }
  if (request.quant != SpillQuant::kAsStored && UsesDisk(result)) {
    return BadInput(
        "transformers rejects {} with blocks on disk, where {} would go; add GPU or host "
        "memory, or use --quant none",
        QuantName(QuantOf(request.quant)), FormatBytes(result.tiers.back().weight_bytes));
  }
  return UsesDisk(result) ? loader.CheckFolderWritable() : loader.CheckSpillable();
}

DeviceMap MapOf(const Loader& loader, const std::vector<SpillTier>& tiers) {
  DeviceMap map;
  for (const std::string& module : loader.outer_modules())
    map.push_back({module, tiers.front().device});
  for (const SpillTier& tier : tiers) {
    for (int index = tier.first_block; index < End(tier); ++index) {
      map.push_back({loader.BlockModule(index), tier.device});
    }
  }
  return map;
}

std::vector<std::string> Assumptions(const Inventory& inventory, const SpillRequest& request) {
  std::vector<std::string> sentences = inventory.notes;
  sentences.push_back(fmt::format("The cache is for {} of {}.",
                                  FormatCount(request.concurrency, "sequence"),
                                  FormatCount(request.context, "token")));
  sentences.push_back(
      request.gpu_bytes.empty()
          ? "Activations and PyTorch itself need host memory beyond the size given."
          : fmt::format("Activations and the CUDA context are not modelled: {:.0f}% of each GPU is "
                        "left for them.",
                        100 * (1 - request.utilization)));
  if (request.quant == SpillQuant::kAsStored) return sentences;
  if (!request.gpu_bytes.empty()) sentences.emplace_back("Blocks in host memory stay unquantized.");
  if (HasExperts(inventory)) {
    sentences.emplace_back(
        "transformers 5 leaves routers and routed experts unquantized; they are sized so.");
  }
  return sentences;
}

// transformers' rule for "auto": the config's dtype, or else that of the stored weights.
Dtype LoadedDtype(const Model& model, const Inventory& inventory) {
  if (inventory.dtype) return *inventory.dtype;
  const Checkpoint* checkpoint = model.checkpoint();
  if (checkpoint == nullptr || checkpoint->tensors.empty()) return Dtype::kFloat32;
  const auto largest = std::ranges::max_element(checkpoint->tensors, {}, &StoredTensor::bytes);
  return largest->type.dtype.value_or(Dtype::kFloat32);
}

}  // namespace

Quant QuantOf(SpillQuant quant) {
  if (quant == SpillQuant::kAsStored) return Quant::kAuto;
  return quant == SpillQuant::kInt8 ? Quant::kInt8 : Quant::kNf4;
}

bool UsesDisk(const SpillResult& result) {
  return !result.tiers.empty() && result.tiers.back().device.kind == Kind::kDisk &&
         result.tiers.back().blocks > 0;
}

absl::StatusOr<SpillResult> Spill(const Model& model, const SpillRequest& request) {
  ASSIGN_OR_RETURN(const Inventory* inventory, model.inventory());
  ASSIGN_OR_RETURN(const Loader loader, Loader::For(*inventory));
  RETURN_IF_ERROR(CheckRequest(model, loader, request));
  SpillResult result = {.dtype = request.dtype.value_or(LoadedDtype(model, *inventory)),
                        .quant = request.quant,
                        .assumptions = Assumptions(*inventory, request)};
  ASSIGN_OR_RETURN(const Costs costs, ComputeCosts(model, request, result.dtype));

  std::vector<SpillTier> tiers = KeepMostBlocks(request, costs);
  const int kept = End(tiers.back());
  AddStores(request, costs, tiers);
  result.reason = Shortfall(tiers, costs);
  result.fits = result.reason.empty();
  if (!result.fits) return result;

  result.tiers = std::move(tiers);
  for (const BlockCost& block : std::span(costs.blocks).subspan(kept))
    result.streamed_bytes += block.spilled;
  RETURN_IF_ERROR(CheckLoaderAccepts(model, loader, request, result));
  result.device_map = MapOf(loader, result.tiers);
  result.recipe =
      UsesDisk(result)
          ? OffloadRecipe(loader, kSuggestedOffloadFolder, result.dtype)
          : DeviceMapRecipe(loader, model.hub_id().empty() ? model.name() : model.hub_id(),
                            result.device_map, result.dtype, QuantOf(request.quant));
  return result;
}

}  // namespace blockfit
