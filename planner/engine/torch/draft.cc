#include "planner/engine/torch/draft.h"

#include <algorithm>
#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "planner/engine/torch/sharding.h"
#include "quant/base/checked.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"

namespace blockfit {
namespace {

using Method = Speculation::Method;

// EAGLE-3 heads predict only the commonest tokens.
constexpr int64_t kEagle3Vocabulary = 32'000;
constexpr int64_t kBlockDraftLayers = 5;
// A draft model is usually an order of magnitude smaller than the model.
constexpr int64_t kModelsPerDraft = 10;

// The attention of the last block that has any, over the whole context.
AttentionGeometry LastAttention(const Inventory& inventory) {
  AttentionGeometry found;
  for (const BlockInventory& block : inventory.distinct_blocks)
    found = block.attention.value_or(found);
  found.span = AttentionSpan::kFull;
  found.window = 0;
  return found;
}

Draft OwnLayers(const Setup& setup, const TorchRules& rules) {
  const auto& layers = setup.inventory->prediction_layers;
  const int64_t count = std::clamp<int64_t>(layers.count, 1, setup.features().speculation->tokens);
  // Where the config does not describe them, each is taken to be the last block and a projection.
  const bool described = !setup.footprint.prediction_layer.tensors.empty();
  const int64_t hidden = setup.inventory->hidden_size;
  const int64_t projection = 2 * hidden * hidden * DtypeBytes(setup.settings.dtype);
  const GroupFootprint& last = setup.footprint.block(setup.footprint.num_blocks() - 1);
  int64_t layer = described ? RankGroupBytes(setup, rules, setup.footprint.prediction_layer)
                            : RankGroupBytes(setup, rules, last) + projection;
  // Checkpoints leave the projection into the layer unquantized, whatever their scheme says.
  for (const TensorFootprint& tensor : setup.footprint.prediction_layer.tensors) {
    if (tensor.spec->role != TensorRole::kOther || !tensor.format.quantized()) continue;
    layer += tensor.spec->elements() * DtypeBytes(setup.settings.dtype) - tensor.bytes;
  }
  return Draft{.weight_bytes =
                   count * layer + RankGroupBytes(setup, rules, setup.footprint.prediction_shared),
               .assumed = !described,
               .cache = {.draft = layers.block.attention.value_or(LastAttention(*setup.inventory)),
                         .draft_layers = count,
                         .draft_ranks = setup.attention_tp()}};
}

// A dense block with the attention of `shape`, which is the draft's own config or else the model's.
absl::StatusOr<Draft> EagleHead(const Setup& setup, const Inventory& shape, bool assumed,
                                int64_t ranks) {
  const Method method = setup.features().speculation->method;
  const bool third = method == Method::kEagle3;
  const int64_t usual_layers = method == Method::kBlockDraft ? kBlockDraftLayers : 1;
  const AttentionGeometry attention = LastAttention(shape);
  const int64_t layers = assumed ? usual_layers : shape.num_blocks();
  const Checked hidden = shape.hidden_size;
  const int64_t dense = shape.distinct_blocks.back().feed_forward.dense_width;
  const int64_t head = attention.is_latent() ? 128 : attention.key_width;
  const Checked queries = Checked(attention.query_heads) * head;
  const Checked inputs =
      queries + Checked(attention.kv_heads) * (attention.key_width + attention.value_width);
  // EAGLE-3 gives its attention the embedding beside the hidden state.
  Checked split =
      (inputs * (third ? 2 : 1) + queries + (dense > 0 ? Checked(dense) : hidden * 3) * 3) *
      hidden * layers;
  if (third) split += hidden * std::min(kEagle3Vocabulary, shape.vocab_size);
  // One projection takes in the model's hidden states.
  const int64_t states = third ? 3 : std::max<int64_t>(usual_layers, 2);
  const Checked elements = split / ranks + hidden * hidden * states;
  ASSIGN_OR_RETURN(const int64_t bytes,
                   (elements * DtypeBytes(setup.settings.dtype)).Value("the draft's size"));
  return Draft{std::min(bytes, kMaxGpuBytes),
               assumed,
               {.draft = attention, .draft_layers = layers, .draft_ranks = ranks}};
}

absl::StatusOr<Draft> WholeModel(const Setup& setup, const std::optional<Model>& model,
                                 int64_t ranks) {
  if (!model) {
    // Small models have about half the layers, and caches as wide.
    return Draft{setup.footprint.weight_bytes / kModelsPerDraft / ranks,
                 true,
                 {.draft = LastAttention(*setup.inventory),
                  .draft_layers = CeilDiv(setup.inventory->num_blocks(), 2),
                  .draft_ranks = ranks}};
  }
  ASSIGN_OR_RETURN(const Footprint footprint,
                   ComputeFootprint(*model, {.dtype = setup.settings.dtype}));
  return Draft{std::min(footprint.weight_bytes / ranks, kMaxGpuBytes),
               false,
               {.draft = LastAttention(*footprint.inventory),
                .draft_layers = footprint.num_blocks(),
                .draft_ranks = ranks}};
}

}  // namespace

absl::StatusOr<Draft> SizeDraft(const Setup& setup, const TorchRules& rules) {
  const std::optional<Speculation>& speculation = setup.features().speculation;
  if (!speculation || speculation->method == Method::kLookup) return Draft();
  if (speculation->method == Method::kPredictionLayers) return OwnLayers(setup, rules);
  const int64_t ranks = speculation->split_draft ? setup.attention_tp() : 1;
  if (speculation->method == Method::kDraftModel)
    return WholeModel(setup, speculation->draft, ranks);
  if (!speculation->draft) return EagleHead(setup, *setup.inventory, /*assumed=*/true, ranks);
  ASSIGN_OR_RETURN(const Inventory* const shape, speculation->draft->inventory());
  return EagleHead(setup, *shape, /*assumed=*/false, ranks);
}

}  // namespace blockfit
