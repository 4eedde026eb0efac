// The bytes of a model's tensors under a choice of formats.

#ifndef BLOCKFIT_PLANNER_FOOTPRINT_FOOTPRINT_H_
#define BLOCKFIT_PLANNER_FOOTPRINT_FOOTPRINT_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "planner/inventory/inventory.h"
#include "planner/model/model.h"
#include "quant/layout/dtype.h"
#include "quant/layout/weight_format.h"

namespace blockfit {

// kAuto is the format that the model is stored in. The others start from the
// unquantized shapes, and apply to the linear weights of the blocks.
enum class Quant : uint8_t {
  kAuto,
  kNone,
  kInt8,
  kNf4,
  kFp8,
  // What-if formats: as each one's usual recipe would store the model. blockfit has no kernels for
  // them.
  kAwq,
  kGptq,
  kFp8Block,
  kNvfp4,
  kMxfp4,
  kInt8Experts,
};

constexpr bool IsWhatIf(Quant quant) { return quant > Quant::kFp8; }

// In the order of the enumerators.
inline constexpr std::array<std::string_view, 11> kQuantNames = {
    "auto", "none",      "int8",  "nf4",   "fp8",         "awq",
    "gptq", "fp8-block", "nvfp4", "mxfp4", "int8-experts"};
constexpr std::string_view QuantName(Quant quant) {
  return kQuantNames[static_cast<size_t>(quant)];
}

struct FormatRequest {
  // Of whatever is not quantized. None is `auto`: see ResolveDtype.
  std::optional<Dtype> dtype = std::nullopt;
  Quant quant = Quant::kAuto;
  // As in Petals, routers and routed experts are linear weights like any other.
  // Set this false for transformers 5, which leaves them unquantized.
  bool quantize_experts = true;
  // For Quant::kFp8 only.
  bool fp8_transpose = false;
  bool fp8_high_precision = false;
};

// Petals' rule: a requested dtype wins; otherwise the config's is used, except
// that float32 or none becomes bfloat16.
constexpr Dtype ResolveDtype(std::optional<Dtype> requested, std::optional<Dtype> declared) {
  if (requested) return *requested;
  return declared && declared != Dtype::kFloat32 ? *declared : Dtype::kBfloat16;
}

// `count` copies of one tensor in one format. `count` is below spec->count only
// where a checkpoint stores some experts differently from the rest.
struct TensorFootprint {
  const TensorSpec* spec = nullptr;
  WeightFormat format;
  int64_t count = 1;
  int64_t bytes = 0;  // Of all copies.
};

// The bytes of all copies of a tensor on one GPU, which holds `extent` of its
// shard axis. A tensor without a shard axis is whole. Takes some nanoseconds.
WeightBytes ShardBytes(const TensorFootprint& tensor, int64_t extent);

// A list of the inventory, in its order.
struct GroupFootprint {
  std::vector<TensorFootprint> tensors;  // Buffers too.
  int64_t parameters = 0;
  int64_t bytes = 0;         // Of the parameters.
  int64_t buffer_bytes = 0;  // Of the buffers, such as a router's bias.
};

struct BlockFootprint : GroupFootprint {
  const BlockInventory* inventory = nullptr;
};

// Points into the model's inventory, so a copy of the model must outlive it.
struct Footprint {
  const Inventory* inventory = nullptr;
  Dtype dtype = Dtype::kBfloat16;
  // The request's, except that kAuto on an unquantized model becomes kNone.
  Quant quant = Quant::kNone;
  // Not null exactly when `quant` is kAuto.
  const StoredQuantization* stored = nullptr;

  // `schedule` has an index into `distinct_blocks` for each block. It can be
  // finer than the inventory's, where an ignore list names single blocks.
  std::vector<BlockFootprint> distinct_blocks;
  std::vector<int> schedule;
  GroupFootprint before_blocks;
  GroupFootprint after_blocks;
  std::vector<GroupFootprint> towers;
  GroupFootprint prediction_layer;   // One of them; in no total.
  GroupFootprint prediction_shared;  // What they have in common; likewise.

  int64_t parameters = 0;
  int64_t weight_bytes = 0;  // Of the parameters, a tied head once.
  int64_t buffer_bytes = 0;

  int num_blocks() const { return static_cast<int>(schedule.size()); }
  const BlockFootprint& block(int index) const {
    return distinct_blocks[static_cast<size_t>(schedule[static_cast<size_t>(index)])];
  }
  // The checkpoint's own, where it was calibrated for one.
  Dtype kv_dtype() const { return stored != nullptr ? stored->kv_dtype.value_or(dtype) : dtype; }
  // "none", "nf4", or the stored formats, such as "awq4-g128".
  std::string_view quant_name() const {
    return stored != nullptr ? stored->name : QuantName(quant);
  }
};

// What a what-if format quantizes in this model, and how: a sentence for reports.
std::string WhatIfNote(Quant quant, const Inventory& inventory);

// Matches no names and takes about a microsecond. Fails if the model has no
// inventory, or for Quant::kAuto if its stored scheme is unknown.
absl::StatusOr<Footprint> ComputeFootprint(const Model& model, const FormatRequest& request);

// What a serving engine keeps for one block and one sequence, on one GPU.
struct BlockCache {
  int64_t elements_per_token = 0;
  int64_t bytes_per_token = 0;
  int64_t state_bytes = 0;        // Whatever the length.
  std::optional<int64_t> window;  // The most tokens kept, if that is bounded.

  bool operator==(const BlockCache&) const = default;
};

absl::StatusOr<BlockCache> CacheOf(const BlockInventory& block, Dtype dtype, Dtype kv_dtype);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_FOOTPRINT_FOOTPRINT_H_
