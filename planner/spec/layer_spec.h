// One layer as a choice of parts, with every default and alias resolved.

#ifndef BLOCKFIT_PLANNER_SPEC_LAYER_SPEC_H_
#define BLOCKFIT_PLANNER_SPEC_LAYER_SPEC_H_

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "planner/inventory/inventory.h"
#include "planner/spec/tensor_names.h"
#include "quant/layout/dtype.h"

namespace blockfit {

// What a norm learns.
enum class NormKind : uint8_t { kNothing, kWeight, kWeightAndBias };

// How the norms of queries and keys are laid out.
enum class QkNorm : uint8_t {
  kNone,
  kShared,    // [head_dim], used by every head.
  kPerHead,   // [heads, head_dim].
  kSeparate,  // One module of [head_dim] for each head.
  kFlat,      // [heads x head_dim].
};

// Multi-head, grouped-query and multi-query attention.
struct HeadAttentionSpec {
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_dim = 0;
  int64_t value_dim = 0;
  QkNorm qk_norm = QkNorm::kNone;
  bool qk_norm_bias = false;
  bool fused_qkv = false;
  bool qkv_bias = false;
  bool output_bias = false;
  bool output_gate = false;     // The query projection also yields a gate.
  bool sinks = false;           // A learned logit for each head.
  bool value_from_key = false;  // No value projection.
  bool shares_kv = false;       // No key or value projection.
};

// Scores earlier tokens so that attention reads only the best.
struct IndexerSpec {
  int64_t heads = 0;
  int64_t head_dim = 0;
};

// Multi-head latent attention (MLA).
struct LatentAttentionSpec {
  int64_t heads = 0;
  std::optional<int64_t> query_rank;  // None: a full query projection.
  int64_t kv_rank = 0;
  int64_t nope_dim = 0;
  int64_t rope_dim = 0;
  int64_t value_dim = 0;
  bool bias = false;
  std::optional<IndexerSpec> indexer;
};

// One shared key-value head over a window, plus pooled entries for the rest.
struct CompressedAttentionSpec {
  int64_t heads = 0;
  int64_t head_dim = 0;
  int64_t rope_dim = 0;
  int64_t query_rank = 0;
  int64_t output_groups = 0;
  int64_t output_rank = 0;
  int64_t compression = 0;  // Tokens per pooled entry; 0 for the window alone.
  std::optional<IndexerSpec> indexer;
};

using AttentionSpec = std::variant<HeadAttentionSpec, LatentAttentionSpec, CompressedAttentionSpec>;

struct MambaSpec {
  int64_t channels = 0;
  int64_t state = 0;
  int64_t kernel = 0;
  int64_t time_step_rank = 0;
  bool input_bias = false;
  bool output_bias = false;
  bool conv_bias = false;
  bool inner_norms = false;  // On the time step, B and C.
};

struct Mamba2Spec {
  int64_t heads = 0;
  int64_t head_dim = 0;
  int64_t groups = 0;
  int64_t state = 0;
  int64_t kernel = 0;
  bool input_bias = false;
  bool output_bias = false;
  bool conv_bias = false;
  bool gated_norm = false;
};

// The delta rule with one decay for each head.
struct GatedDeltaSpec {
  int64_t key_heads = 0;
  int64_t value_heads = 0;
  int64_t key_dim = 0;
  int64_t value_dim = 0;
  int64_t kernel = 0;
  bool fused_inputs = false;  // Two input projections, not four.
};

// The delta rule with one decay for each channel.
struct ChannelDeltaSpec {
  int64_t heads = 0;
  int64_t head_dim = 0;
  int64_t kernel = 0;
};

// Linear attention with a fixed decay.
struct LightningSpec {
  int64_t heads = 0;
  int64_t head_dim = 0;
};

struct ShortConvolutionSpec {
  int64_t kernel = 0;
  bool bias = false;
};

using RecurrentSpec = std::variant<MambaSpec, Mamba2Spec, GatedDeltaSpec, ChannelDeltaSpec,
                                   LightningSpec, ShortConvolutionSpec>;

enum class MlpKind : uint8_t {
  kPlain,  // Up and down.
  kGated,  // Gate, up and down.
  kFused,  // Gate and up in one matrix, and down.
};

struct MlpSpec {
  MlpKind kind = MlpKind::kGated;
  int64_t width = 0;
  bool bias = false;
};

// How a checkpoint stores a block's routed experts.
enum class ExpertLayout : uint8_t {
  kSeparate,           // One MLP each.
  kStacked,            // [experts, outputs, inputs], gate and up fused.
  kStackedTransposed,  // [experts, inputs, outputs], gate and up fused.
};

struct MixtureSpec {
  int64_t experts = 0;
  int64_t experts_per_token = 0;
  MlpSpec expert;
  ExpertLayout layout = ExpertLayout::kSeparate;
  bool router_bias = false;
  bool score_bias = false;  // A buffer that balances the experts' load.
  // The experts work on a projection of this width, if it is not 0.
  int64_t latent_width = 0;
  bool latent_bias = false;
  std::optional<MlpSpec> shared;
  bool shared_gate = false;
};

struct LayerSpec {
  std::optional<AttentionSpec> attention;
  AttentionSpan span = AttentionSpan::kFull;
  int64_t window = 0;
  std::optional<RecurrentSpec> recurrent;
  std::optional<Dtype> state_dtype;
  std::optional<MlpSpec> mlp;
  std::optional<MixtureSpec> mixture;
  std::vector<std::string> norms;  // Each as wide as the residual stream.
  // What the family lists outright, because no arithmetic is involved.
  std::vector<TensorSpec> listed_tensors;
  TensorNames names;
};

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_SPEC_LAYER_SPEC_H_
