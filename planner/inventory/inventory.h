// What a model holds: its tensors, unquantized, and what each block caches.
// Everything after this step reads roles and geometry, never family names.

#ifndef BLOCKFIT_PLANNER_INVENTORY_INVENTORY_H_
#define BLOCKFIT_PLANNER_INVENTORY_INVENTORY_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "planner/inventory/traits.h"
#include "quant/layout/dtype.h"

namespace blockfit {

// The component that a tensor belongs to.
enum class TensorRole : uint8_t {
  kEmbedding,          // A table indexed by token.
  kPositionEmbedding,  // A table indexed by position.
  kHead,               // The output projection onto the vocabulary.
  kNorm,
  kAttention,  // Self-, cross- and latent attention.
  kIndexer,    // Picks the tokens that sparse attention reads.
  kRecurrent,  // Mamba, gated-delta, linear-attention and convolution mixers.
  kMlp,
  kRouter,
  kRoutedExpert,
  kSharedExpert,
  kOther,
};

enum class TensorKind : uint8_t {
  kLinear,     // The matrix of a linear layer: what quantization replaces.
  kBias,       // The bias of a linear layer.
  kParameter,  // Any other parameter: tables, norms, convolutions, scalars.
  kBuffer,     // In checkpoints and in memory, but not counted as a parameter.
};

using TensorShape = absl::InlinedVector<int64_t, 3>;

// Stands for the copy's number, 0 to count - 1, in a repeated tensor's name.
inline constexpr std::string_view kCopyPlaceholder = "{}";

// `count` equal tensors: the experts of one block, or the layers of a tower.
struct TensorSpec {
  // The name in published checkpoints; within a block, the part after
  // Inventory::BlockPrefix. Example: "mlp.experts.{}.up_proj.weight".
  std::string name;
  TensorRole role = TensorRole::kOther;
  TensorKind kind = TensorKind::kParameter;
  // Of one copy, as stored. A linear weight is [outputs, inputs], or
  // [inputs, outputs] when `transposed` (Conv1D, some stacked experts).
  TensorShape shape;
  int64_t count = 1;
  bool transposed = false;
  // The checkpoint holds all copies as one tensor of [count, shape...], and
  // `name` has no placeholder.
  bool stacked = false;
  // 2 where an expert's gate and up weights share this tensor, half of the
  // outputs each. Petals' accounting quantizes them separately.
  int fused_parts = 1;
  // The axis of `shape` that tensor parallelism splits; none if every rank
  // holds the whole tensor.
  std::optional<int> shard_axis;
  // Of the shard axis, `grouped_extent` belongs to `groups` KV heads (or Mamba
  // groups). Ranks get whole groups, so with more ranks than groups that part
  // is replicated: a rank holds grouped_extent / min(ranks, groups) of it, and
  // an even share of the rest. Both are 0 if there is no such part.
  int64_t grouped_extent = 0;
  int64_t groups = 0;
  // Set only for buffers whose type does not follow the model's.
  std::optional<Dtype> dtype;

  // Over all copies. BuildInventory has checked that the elements of a whole
  // model stay below 2^56, so these cannot overflow.
  int64_t elements() const {
    int64_t product = count;
    for (const int64_t extent : shape) product *= extent;
    return product;
  }
  int64_t parameters() const { return kind == TensorKind::kBuffer ? 0 : elements(); }
  // For linear weights only.
  int64_t outputs() const { return shape[transposed ? 1 : 0]; }
  int64_t inputs() const { return shape[transposed ? 0 : 1]; }

  bool operator==(const TensorSpec&) const = default;
};

// Which earlier tokens a block attends to, and so must keep.
enum class AttentionSpan : uint8_t {
  kFull,
  kSliding,  // The last `window` tokens.
  kChunked,  // The current chunk of `window` tokens.
  kCross,    // Encoder tokens only: nothing grows with the text.
};

// One block's attention, and its cache as a serving engine holds it.
struct AttentionGeometry {
  AttentionSpan span = AttentionSpan::kFull;
  // For kSliding and kChunked. For kCross, the most encoder tokens, or 0 if that is not known.
  int64_t window = 0;
  int64_t query_heads = 0;
  // Per token, each KV head caches key_width + value_width elements. A latent
  // cache (MLA) is one head, whole on every rank, with
  // key_width = latent_width + rope_width and value_width = 0.
  int64_t kv_heads = 0;
  int64_t key_width = 0;
  int64_t value_width = 0;
  int64_t latent_width = 0;
  int64_t rope_width = 0;
  // Keys that a sparse-attention indexer caches per token, whole on every rank.
  int64_t indexer_width = 0;
  // If not 0, the block keeps a sliding window as above and also, for the
  // whole context, one entry (KV and indexer) per `compression` tokens.
  int64_t compression = 0;
  // The block reads an earlier block's cache and keeps none of its own.
  bool shares_kv = false;
  // How many such caches it keeps: more than one if it is looped, or attends twice.
  int64_t caches = 1;
  bool plain_indexer = false;  // The indexer's keys are in the model's dtype, and not in FP8.

  bool is_latent() const { return latent_width > 0; }
  bool operator==(const AttentionGeometry&) const = default;
};

enum class RecurrentKind : uint8_t {
  kMamba,
  kMamba2,
  kGatedDelta,
  kLinearAttention,
  kShortConvolution,
};

// One block's fixed-size state, per sequence.
struct RecurrentGeometry {
  RecurrentKind kind = RecurrentKind::kMamba;
  // Engines keep conv_channels x (conv_kernel - 1) elements in the model's
  // dtype. Both are 0 without a convolution.
  int64_t conv_channels = 0;
  int64_t conv_kernel = 0;
  // Of conv_channels, `grouped_channels` belong to `groups` groups, which are
  // replicated as in TensorSpec.
  int64_t grouped_channels = 0;
  int64_t groups = 0;
  // The state is heads x head_width x state_width, split over ranks by head.
  // Mamba has one head per channel; a short convolution has no state.
  int64_t heads = 0;
  int64_t head_width = 0;
  int64_t state_width = 0;
  // Where the config or the mechanism fixes it; otherwise the model's dtype.
  std::optional<Dtype> state_dtype;

  bool operator==(const RecurrentGeometry&) const = default;
};

// The feed-forward widths of one block; 0 for what it lacks.
struct FeedForwardGeometry {
  int64_t dense_width = 0;
  int64_t experts = 0;
  int64_t experts_per_token = 0;
  int64_t expert_width = 0;
  int64_t shared_width = 0;  // Of all shared experts together.

  bool operator==(const FeedForwardGeometry&) const = default;
};

// A block may have attention, a recurrent state, both or neither.
struct BlockInventory {
  std::vector<TensorSpec> tensors;
  std::optional<AttentionGeometry> attention;
  std::optional<RecurrentGeometry> recurrent;
  FeedForwardGeometry feed_forward;
  // A decoder's attention to its encoder, beside `attention`. Its span is kCross.
  std::optional<AttentionGeometry> cross_attention;
};

enum class TowerKind : uint8_t {
  kVision,
  kAudio,
  kText,       // The encoder of an encoder-decoder.
  kGenerator,  // Makes speech or images. Engines that serve text do not load it.
};

// An encoder for another modality, with its projector. Names are complete.
struct TowerInventory {
  TowerKind kind = TowerKind::kVision;
  std::vector<TensorSpec> tensors;
  int64_t hidden_size = 0;
  int64_t heads = 0;
  // Encoder positions that are merged into one text token.
  int64_t patches_per_token = 1;
  // Text tokens of the largest item that the default processor makes, where that is large enough
  // to set an engine's peak; otherwise 0.
  int64_t max_item_tokens = 0;
  // The text blocks that are given features of their own, each through a buffer of a whole batch.
  int64_t injections = 0;
};

// Multi-token-prediction layers. Checkpoints store them, but only speculative
// decoding loads them, so they are in no total.
struct PredictionLayers {
  int64_t count = 0;
  // One layer, with names relative to that layer. It shares the model's
  // embedding and head. No tensors if the family does not describe them.
  BlockInventory block;
  std::vector<TensorSpec> shared;  // Once for all layers, with complete names.
  // Layer i is named prefix + (first_index + i) + ".".
  std::string prefix;
  int64_t first_index = 0;
};

// The cos/sin table that an engine precomputes: positions x width elements.
struct RotaryTable {
  int64_t positions = 0;
  int64_t width = 0;

  bool operator==(const RotaryTable&) const = default;
};

struct Inventory {
  std::string model_type;      // As the config's top level gives it.
  std::optional<Dtype> dtype;  // The config's, at the top or in text_config.
  int64_t hidden_size = 0;
  int64_t vocab_size = 0;
  // The longest context that vLLM accepts by default, rope scaling included;
  // none if the config sets no limit.
  std::optional<int64_t> max_context;
  std::vector<RotaryTable> rotary_tables;  // Distinct tables.
  // Query heads per KV head as Petals counts them (1 for Bloom and Mixtral).
  int64_t petals_attention_groups = 1;
  bool encoder_only = false;  // Attends both ways and keeps no cache.

  // Equal blocks are stored once; `schedule` has an index into
  // `distinct_blocks` for each block of the model.
  std::vector<BlockInventory> distinct_blocks;
  std::vector<int> schedule;
  std::string block_prefix;  // "model.layers."

  // The text model outside its blocks, with complete names: what the first
  // pipeline stage holds, and what the last one does.
  std::vector<TensorSpec> before_blocks;
  std::vector<TensorSpec> after_blocks;
  // A head that shares the embedding's memory. It is in no list and no total,
  // though a checkpoint may store it and a last pipeline stage needs a copy.
  std::optional<TensorSpec> tied_head;

  std::vector<TowerInventory> towers;
  PredictionLayers prediction_layers;

  // What was assumed in reading the config, in whole sentences. Every answer repeats them.
  std::vector<std::string> notes;

  std::vector<std::string> traits;     // Those of kTraits that the family has.
  std::optional<LoaderTraits> loader;  // None if it is not known how transformers loads it.

  // Whether the family has one of these traits. Every family has "*".
  bool HasAnyTrait(std::span<const std::string> wanted) const;

  int num_blocks() const { return static_cast<int>(schedule.size()); }
  const BlockInventory& block(int index) const {
    return distinct_blocks[static_cast<size_t>(schedule[static_cast<size_t>(index)])];
  }
  // "model.layers.7."
  std::string BlockPrefix(int index) const { return block_prefix + std::to_string(index) + "."; }
};

std::string_view TensorRoleName(TensorRole role);  // "routed_expert"
std::string_view TensorKindName(TensorKind kind);  // "linear"

// Parameters as transformers counts them: no buffers, a tied head once, towers
// included, prediction layers left out.
int64_t CountParameters(const std::vector<TensorSpec>& tensors);
int64_t CountParameters(const Inventory& inventory);

// Whether any block has routed experts.
bool HasExperts(const Inventory& inventory);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_INVENTORY_INVENTORY_H_
