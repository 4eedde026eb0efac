// Where the values of a block's weights come from. Sources keep none of them, so a block may be
// larger than the host's memory.

#ifndef BLOCKFIT_PLANNER_MEASURE_WEIGHT_SOURCE_H_
#define BLOCKFIT_PLANNER_MEASURE_WEIGHT_SOURCE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "cuda/device.h"
#include "planner/measure/weight.h"
#include "quant/cpu/buffers.h"
#include "quant/file/checkpoint.h"
#include "quant/layout/dtype.h"

namespace blockfit {

class WeightSource {
 public:
  explicit WeightSource(Dtype dtype) : dtype_(dtype) {}
  virtual ~WeightSource() = default;

  Dtype dtype() const { return dtype_; }

  // Passes the weight's values in pieces of some megabytes, each with the index of its first.
  // They are the same every time.
  absl::Status Read(const Weight& weight,
                    absl::FunctionRef<absl::Status(int64_t, ConstValues)> take);

  absl::Status Upload(const Weight& weight, Device& device, void* to);

 private:
  // Fills `out` with whole rows, counting from the first of the weight's copy.
  virtual absl::Status ReadRows(const Weight& weight, int64_t first_row, Values out) = 0;

  Dtype dtype_;
  std::vector<uint8_t> piece_;
};

// N(0, 0.02^2). A value depends on the seed, its tensor's name and its place, not on `threads`.
std::unique_ptr<WeightSource> RandomWeights(Dtype dtype, uint64_t seed, int threads);

// Those of an unquantized checkpoint, which must outlive the source, cast to `dtype`.
std::unique_ptr<WeightSource> CheckpointWeights(Dtype dtype, const Checkpoint& checkpoint,
                                                std::string block_prefix);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_MEASURE_WEIGHT_SOURCE_H_
