// The weights that `quantize` and `offload` start from: a local safetensors checkpoint that agrees
// with its config.

#ifndef BLOCKFIT_PLANNER_EXPORT_WEIGHTS_H_
#define BLOCKFIT_PLANNER_EXPORT_WEIGHTS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "planner/inventory/inventory.h"
#include "planner/model/model.h"
#include "quant/base/progress.h"
#include "quant/cpu/buffers.h"
#include "quant/file/checkpoint.h"
#include "quant/file/output_folder.h"
#include "quant/layout/dtype.h"

namespace blockfit {

// One tensor of the inventory, with all its copies.
struct SourceWeight {
  TensorSpec spec;
  std::string prefix;                       // Its block's; empty outside the blocks.
  std::vector<const StoredTensor*> copies;  // One in all if they are stacked.
};

// Points into the model, which must outlive it.
struct SourceWeights {
  const Inventory* inventory = nullptr;
  const Checkpoint* checkpoint = nullptr;
  std::string folder;
  std::vector<SourceWeight> weights;  // In the inventory's order.
  std::vector<std::string> notes;
};

absl::StatusOr<SourceWeights> FindWeights(const Model& model);

// Reads weights for an output, refusing any that are not finite and reporting progress.
class WeightReader {
 public:
  // `total_bytes` is the stored size of all that will be read.
  WeightReader(const Checkpoint& checkpoint, int64_t total_bytes, Progress progress);

  // As ReadTensorValues.
  absl::Status Read(const StoredTensor& tensor, Values out, int64_t first_value = 0);

  // Appends the tensor to the output's current file as `dtype`, a few MiB at a time.
  absl::Status Copy(const StoredTensor& tensor, Dtype dtype, OutputFolder& output);

 private:
  const Checkpoint& checkpoint_;
  int64_t total_bytes_;
  int64_t done_bytes_ = 0;
  Progress progress_;
  std::vector<uint8_t> chunk_;
};

// The dtype that a weight is written in: `wanted`, or its own for a buffer.
Dtype WrittenDtype(const SourceWeight& weight, const StoredTensor& stored,
                   std::optional<Dtype> wanted);

// `path` from the root, so that it holds in any working directory.
std::string AbsolutePath(const std::string& path);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_EXPORT_WEIGHTS_H_
