// Pairs each tensor that a config implies with the one that a safetensors checkpoint stores.

#ifndef BLOCKFIT_PLANNER_CHECKPOINT_MATCH_H_
#define BLOCKFIT_PLANNER_CHECKPOINT_MATCH_H_

#include <cstdint>
#include <string>
#include <vector>

#include "planner/inventory/inventory.h"
#include "quant/file/checkpoint.h"

namespace blockfit {

enum class StoredRole : uint8_t {
  kUnexpected,
  kParameter,  // Or one of the tensors that a quantized parameter is stored as.
  kBuffer,
  kTiedHead,
  kPrediction,
  kDerived,
};

// How many tensors differ in one way, and the first of them.
struct Difference {
  int64_t count = 0;
  std::string example;
};

struct CheckpointMatch {
  std::vector<StoredRole> roles;  // One for each stored tensor.
  Difference missing;
  Difference reshaped;
  Difference unexpected;

  // A sentence for each kind of difference that occurs.
  [[nodiscard]] std::vector<std::string> Differences() const;
};

// Whether the tensor's type is one that quantized weights are stored in.
bool HoldsCodes(const StoredTensor& tensor);

// In a `quantized` checkpoint, a linear layer may be stored as any tensors under its name.
CheckpointMatch MatchCheckpoint(const Checkpoint& checkpoint, const Inventory& inventory,
                                bool quantized);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_CHECKPOINT_MATCH_H_
