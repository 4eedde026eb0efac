// The bytes of a GGUF file, by the part of the model that holds them.

#ifndef BLOCKFIT_PLANNER_FOOTPRINT_GGUF_BYTES_H_
#define BLOCKFIT_PLANNER_FOOTPRINT_GGUF_BYTES_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "planner/model/model.h"

namespace blockfit {

struct GgufBytes {
  int64_t embeddings = 0;
  std::vector<int64_t> blocks;
  int64_t head = 0;  // With whatever else lies outside the blocks.
};

bool IsGguf(const Model& model);

// Requires IsGguf. Fails if the file lacks one of the model's `blocks`.
absl::StatusOr<GgufBytes> SumGguf(const Model& model, int blocks);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_FOOTPRINT_GGUF_BYTES_H_
