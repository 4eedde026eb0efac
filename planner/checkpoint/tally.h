// Sizes a model from its checkpoint's headers, which need no family, and holds
// them against the config where there is one.

#ifndef BLOCKFIT_PLANNER_CHECKPOINT_TALLY_H_
#define BLOCKFIT_PLANNER_CHECKPOINT_TALLY_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "planner/inventory/inventory.h"
#include "quant/file/checkpoint.h"

namespace blockfit {

struct StoredShare {
  int64_t tensors = 0;
  int64_t bytes = 0;
  // None where weights are packed, so that shapes do not count parameters.
  std::optional<int64_t> parameters;
};

struct StoredTypeShare {
  std::string_view type;  // StoredType::name.
  int64_t tensors = 0;
  int64_t bytes = 0;
};

// stored_bytes = weights.bytes + tied_head_bytes + prediction_bytes
//                + derived_bytes.
struct CheckpointTally {
  int64_t stored_bytes = 0;  // Of every tensor in the files.
  StoredShare weights;       // What a loader keeps, in the stored types.
  // A second copy of the embedding, which a loader drops.
  int64_t tied_head_bytes = 0;
  // Multi-token-prediction layers, which only speculative decoding loads.
  int64_t prediction_bytes = 0;
  // Causal masks, rotary tables and position ids, which a loader recomputes.
  int64_t derived_bytes = 0;

  // The text model's blocks, as part of `weights`. Empty if no names number
  // any.
  std::vector<StoredShare> blocks;
  std::vector<StoredTypeShare> types;  // Of `weights`, the largest first.

  // Sentences for the report.
  std::vector<std::string> notes;
  std::vector<std::string> disagreements;  // With the config.

  // For each of the checkpoint's tensors: its index in `blocks`, or one of these.
  static constexpr int kOutsideBlocks = -1;
  static constexpr int kNotLoaded = -2;
  std::vector<int> places;
};

// What the config says, as far as it was understood.
struct CheckpointExpectation {
  const Inventory* inventory = nullptr;  // Null for an unknown family.
  // For an unknown family: the config's tie_word_embeddings, if it has one.
  std::optional<bool> tied;
  bool quantized = false;  // The config declares a quantization scheme.
};

// Takes time in proportion to the number of stored tensors.
absl::StatusOr<CheckpointTally> TallyCheckpoint(const Checkpoint& checkpoint,
                                                const CheckpointExpectation& expected);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_CHECKPOINT_TALLY_H_
