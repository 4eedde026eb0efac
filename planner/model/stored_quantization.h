// The formats that an already-quantized model stores its weights in. Ignore
// lists are resolved here, once, so that later steps never match names.

#ifndef BLOCKFIT_PLANNER_MODEL_STORED_QUANTIZATION_H_
#define BLOCKFIT_PLANNER_MODEL_STORED_QUANTIZATION_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "quant/layout/dtype.h"
#include "quant/layout/weight_format.h"

namespace blockfit {

// `count` copies of the tensor at index `tensor` of an inventory list. Copies
// that differ in format (some experts ignored, some not) have an entry each.
struct StoredWeight {
  int tensor = 0;
  int64_t count = 1;
  WeightFormat format;

  bool operator==(const StoredWeight&) const = default;
};

// The quantized tensors of one inventory list, in its order.
using StoredWeights = std::vector<StoredWeight>;

struct StoredBlock {
  int inventory_block = 0;  // An index into Inventory::distinct_blocks.
  StoredWeights weights;

  bool operator==(const StoredBlock&) const = default;
};

struct StoredQuantization {
  // The config's `quant_method`, such as "awq" or "modelopt". MLX writes none, and is "mlx".
  std::string method;
  // The formats in use, as FormatName spells them, joined by "+".
  std::string name;
  // The KV cache dtype that the checkpoint was calibrated for, if any.
  std::optional<Dtype> kv_dtype;

  // These mirror the inventory. Blocks that are equal there may differ here.
  std::vector<StoredBlock> distinct_blocks;
  std::vector<int> schedule;
  StoredWeights before_blocks;
  StoredWeights after_blocks;
  std::vector<StoredWeights> towers;
  StoredWeights prediction_layer;

  // The config gives only the mean of several rates, so single blocks are not exact.
  bool averaged = false;
  // config.json declares the scheme without a `quant_method`, which some engines go by.
  bool unnamed = false;
  // config.json declares the scheme, and only a file beside it gives `kv_dtype`.
  bool kv_dtype_beside = false;
  bool act_order = false;  // GPTQ's groups are not runs of neighbouring columns.
};

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_MODEL_STORED_QUANTIZATION_H_
