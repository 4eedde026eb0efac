#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "fmt/format.h"
#include "planner/checkpoint/tensor_finder.h"
#include "planner/measure/weight_source.h"
#include "quant/base/errors.h"
#include "quant/base/status_macros.h"
#include "quant/file/tensor_reader.h"

namespace blockfit {
namespace {

// Where a family is published with its experts stacked, a checkpoint may still hold a linear layer
// for each expert and projection. This is that layer's name, or empty for any other weight.
std::string UnstackedName(const Weight& weight) {
  const TensorSpec& spec = *weight.spec;
  if (!spec.stacked || !weight.linear()) return "";
  const char* fused_part = weight.first_row == 0 ? "gate" : "up";
  return fmt::format("{}.{}.{}_proj.weight", spec.name.substr(0, spec.name.rfind('.')), weight.copy,
                     spec.fused_parts == 1 ? "down" : fused_part);
}

class FromCheckpoint final : public WeightSource {
 public:
  FromCheckpoint(Dtype dtype, const Checkpoint& checkpoint, std::string block_prefix)
      : WeightSource(dtype),
        checkpoint_(checkpoint),
        finder_(checkpoint),
        block_prefix_(std::move(block_prefix)) {}

 private:
  absl::Status ReadRows(const Weight& weight, int64_t first_row, Values out) override {
    const TensorSpec& spec = *weight.spec;
    if (const std::string name = UnstackedName(weight);
        finder_.Find(block_prefix_ + name) != nullptr) {
      ASSIGN_OR_RETURN(const StoredTensor* tensor, Find(name, weight.count()));
      return ReadTensorValues(checkpoint_, *tensor, out,
                              (first_row - weight.first_row) * weight.columns);
    }
    const int64_t per_copy = spec.elements() / spec.count;
    ASSIGN_OR_RETURN(const StoredTensor* tensor,
                     Find(weight.name(), spec.stacked ? spec.elements() : per_copy));
    const int64_t start = spec.stacked ? weight.copy * per_copy : 0;
    if (weight.linear() && spec.transposed) {
      return ReadTransposed(*tensor, start + first_row, spec, out);
    }
    return ReadTensorValues(checkpoint_, *tensor, out, start + first_row * weight.columns);
  }

  absl::StatusOr<const StoredTensor*> Find(const std::string& name_in_block, int64_t values) const {
    const std::string name = block_prefix_ + name_in_block;
    const StoredTensor* tensor = finder_.Find(name);
    if (tensor == nullptr) return BadInput("the checkpoint has no tensor {}", name);
    if (tensor->values() != values) {
      return BadInput("{} has {} values in the checkpoint, but {} by the config", tensor->name,
                      tensor->values(), values);
    }
    return tensor;
  }

  // The file has a run of values for each of our columns.
  absl::Status ReadTransposed(const StoredTensor& tensor, int64_t start, const TensorSpec& spec,
                              Values out) const {
    const int64_t width = DtypeBytes(out.dtype);
    const int64_t rows = out.count / spec.inputs();
    std::vector<uint8_t> run(rows * width);
    for (int64_t column = 0; column < spec.inputs(); ++column) {
      RETURN_IF_ERROR(ReadTensorValues(checkpoint_, tensor, {out.dtype, run.data(), rows},
                                       start + column * spec.outputs()));
      for (int64_t row = 0; row < rows; ++row) {
        std::memcpy(static_cast<uint8_t*>(out.data) + (row * spec.inputs() + column) * width,
                    &run[row * width], width);
      }
    }
    return absl::OkStatus();
  }

  const Checkpoint& checkpoint_;
  TensorFinder finder_;
  std::string block_prefix_;
};

}  // namespace

std::unique_ptr<WeightSource> CheckpointWeights(Dtype dtype, const Checkpoint& checkpoint,
                                                std::string block_prefix) {
  return std::make_unique<FromCheckpoint>(dtype, checkpoint, std::move(block_prefix));
}

}  // namespace blockfit
