// Writes a safetensors checkpoint again as an NF4 or INT8 one that transformers loads with
// bitsandbytes. Only one weight is in memory at a time, and the output appears whole or not at all.

#ifndef BLOCKFIT_PLANNER_EXPORT_QUANTIZE_H_
#define BLOCKFIT_PLANNER_EXPORT_QUANTIZE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "planner/footprint/footprint.h"
#include "planner/model/model.h"
#include "quant/base/progress.h"
#include "quant/layout/dtype.h"

namespace blockfit {

struct QuantizeRequest {
  std::string output;          // A folder.
  Quant quant = Quant::kNf4;   // Or kInt8.
  std::optional<Dtype> dtype;  // Of all that stays unquantized. See ResolveDtype.
  int64_t max_shard_bytes = 5'000'000'000;
  int threads = 0;       // 0 for every CPU.
  bool force = false;    // Replace an earlier output.
  bool dry_run = false;  // Predict the sizes, check `output` if it is set, and write nothing.
};

// The tensors take weight_bytes + buffer_bytes + metadata_bytes.
struct QuantizeResult {
  std::string output;
  bool written = false;
  Quant quant = Quant::kNf4;
  Dtype dtype = Dtype::kBfloat16;
  int64_t quantized_weights = 0;
  int64_t input_bytes = 0;
  int64_t weight_bytes = 0;  // As `size` predicts.
  int64_t buffer_bytes = 0;
  // bitsandbytes' quant_state and weight_format, less the nested offsets that weight_bytes counts.
  int64_t metadata_bytes = 0;
  std::vector<std::string> files;
  std::string recipe;  // Python that loads the output.
  std::vector<std::string> notes;
};

absl::StatusOr<QuantizeResult> QuantizeCheckpoint(const Model& model,
                                                  const QuantizeRequest& request,
                                                  const Progress& progress = {});

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_EXPORT_QUANTIZE_H_
