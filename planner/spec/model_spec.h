// A config.json read through its family: typed layers, with nothing left implicit.

#ifndef BLOCKFIT_PLANNER_SPEC_MODEL_SPEC_H_
#define BLOCKFIT_PLANNER_SPEC_MODEL_SPEC_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "planner/inventory/defaulted.h"
#include "planner/inventory/inventory.h"
#include "planner/spec/family.h"
#include "planner/spec/layer_spec.h"
#include "planner/spec/tensor_names.h"
#include "quant/base/json.h"
#include "quant/layout/dtype.h"

namespace blockfit {

// What follows the last norm.
enum class HeadKind : uint8_t { kVocabulary, kLabels, kNone };

struct EmbeddingSpec {
  int64_t width = 0;              // Projected to and from the model's width if it differs.
  int64_t extra_rows = 0;         // Tokens that can be read but not predicted.
  int64_t learned_positions = 0;  // Rows of a table of positions.
  bool norm = false;
};

struct HeadSpec {
  HeadKind kind = HeadKind::kVocabulary;
  int64_t labels = 0;
  bool tied = false;
  bool bias = false;
};

// Where a checkpoint keeps its multi-token-prediction layers.
enum class PredictionLayout : uint8_t {
  kAppended,  // Numbered on from the last block, each with its own input projection.
  kSeparate,  // Under a module of their own, which holds one input projection.
};

struct PredictionSpec {
  int64_t count = 0;
  PredictionLayout layout = PredictionLayout::kAppended;
  std::optional<LayerSpec> layer;  // None if the family does not describe it.
};

struct ModelSpec {
  std::string model_type;
  std::optional<Dtype> dtype;
  int64_t hidden_size = 0;
  int64_t vocab_size = 0;
  NormKind norm = NormKind::kWeight;
  bool final_norm = true;
  bool transposed_linears = false;  // In the blocks.
  bool bidirectional = false;
  bool petals_counts_groups = true;
  EmbeddingSpec embedding;
  HeadSpec head;

  // Copies of the residual stream under each of two schemes, or 0.
  int64_t hyper_connections = 0;
  int64_t alternating_updates = 0;
  // A second embedding, with a slice for each layer; 0 if there is none.
  int64_t per_layer_width = 0;
  int64_t per_layer_vocab_size = 0;

  std::vector<LayerSpec> distinct_layers;
  std::vector<int> schedule;  // For each layer, an index into distinct_layers.
  PredictionSpec prediction;
  std::optional<int64_t> max_context;
  std::vector<RotaryTable> rotary_tables;
  TensorNames names;

  // The config's largest size, which is the one to blame if a total overflows.
  JsonNode largest_size;
  Defaulted defaulted;
  std::vector<std::string> notes;
};

// Reads the text model of `config`, whose family is `family`. `families` supplies the text family
// of a multimodal one. `config` must outlive the result.
absl::StatusOr<ModelSpec> ReadModelSpec(const JsonNode& config, const Family& family,
                                        const FamilyCatalog& families);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_SPEC_MODEL_SPEC_H_
