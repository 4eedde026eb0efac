#include "planner/plan/overheads.h"

#include <algorithm>

#include "quant/base/limits.h"
#include "quant/base/units.h"

namespace blockfit {
namespace {

// A gated MLP holds its gate, its up projection and their product at once.
constexpr double kMlpCopies = 3;
// Latent attention expands at most this many cached tokens at a time.
constexpr double kLatentChunkTokens = 65'536;
// The CUDA context and NCCL's buffers. Engines start to count after these, so no log itemises
// them; they are round figures, which only decide whether a budget is there to be had.
constexpr int64_t kContextBytes = 384 * kMiB;
constexpr int64_t kHopperContextBytes = 576 * kMiB;
constexpr int64_t kNcclBytes = 192 * kMiB;
constexpr int64_t kHopperNcclBytes = kGiB;

double Real(int64_t value) { return static_cast<double>(value); }
double MiB(double count) { return count * kMiB; }
int64_t Bytes(double bytes) {
  return static_cast<int64_t>(std::clamp(bytes, 0.0, Real(kMaxGpuBytes)));
}

// Unknown cards are taken for the larger case.
bool HopperOrLater(const Gpu& gpu) {
  return gpu.compute_capability == 0 || gpu.compute_capability / 10 == 9 ||
         gpu.compute_capability / 10 == 10;
}

// Graphs are captured for 1, 2 and 4 tokens, then every 8 up to 256, then every 16.
double GraphCount(int64_t largest) {
  const int64_t count =
      3 + std::min<int64_t>(largest, 256) / 8 + std::max<int64_t>(largest - 256, 0) / 16;
  return Real(count);
}

// The elements that one token takes in the expert kernels' two workspaces.
double ExpertWorkspace(const Setup& setup, const FeedForwardGeometry& block) {
  const double hidden = Real(setup.inventory->hidden_size);
  const double width =
      Real(block.expert_width) / (setup.settings.expert_parallel ? 1 : Real(setup.settings.tp));
  return Real(block.experts_per_token) * (std::max(width, hidden) + std::max(2 * width, hidden));
}

// The elements of a chunk of latent cache, expanded to keys and values for each head.
double LatentExpansion(const Setup& setup, const BlockInventory& block) {
  if (!block.attention || !block.attention->is_latent()) return 0;
  int64_t outputs = 0;
  for (const TensorSpec& tensor : block.tensors) {
    if (tensor.role == TensorRole::kAttention && tensor.kind == TensorKind::kLinear &&
        tensor.inputs() == block.attention->latent_width) {
      outputs = std::max(outputs, tensor.outputs());
    }
  }
  return kLatentChunkTokens * Real(outputs) / Real(setup.attention_tp());
}

// The elements in the encoder when a batch is all images, or is one image of the largest size.
double EncodingElements(const Setup& setup, const TowerInventory& tower, double hidden_copies) {
  if (tower.kind != TowerKind::kVision) return 0;
  double mlp = 0;  // The outputs of one layer's widening projections, and their activation.
  double widest = 0;
  for (const TensorSpec& tensor : tower.tensors) {
    if (tensor.role == TensorRole::kMlp && tensor.kind == TensorKind::kLinear &&
        tensor.inputs() == tower.hidden_size) {
      mlp += Real(tensor.outputs());
      widest = std::max(widest, Real(tensor.outputs()));
    }
  }
  const int64_t tokens = std::max(setup.settings.max_batched_tokens, tower.max_item_tokens);
  return Real(tokens) * Real(tower.patches_per_token) *
         ((mlp + widest) / Real(setup.attention_tp()) + hidden_copies * Real(tower.hidden_size));
}

double SamplerBytes(const Setup& setup, const FittedTerms& terms) {
  double bytes = terms.v2_sampler_bytes;
  if (setup.profile->runner == Runner::kSortingSampler) bytes = terms.sorting_sampler_bytes;
  if (setup.profile->runner == Runner::kV1) bytes = terms.sampler_bytes;
  // SGLang runs no trial at its sequence limit, and sizes its reserve for the graph batch.
  const int64_t sequences = setup.engine() == EngineKind::kSglang
                                ? std::min(setup.settings.max_seqs, setup.graph_batch)
                                : setup.settings.max_seqs;
  const double wider_logits = Real(DtypeBytes(setup.settings.dtype) - 2);
  return Real(sequences) * Real(setup.inventory->vocab_size) * (bytes + wider_logits);
}

// MXFP4's kernels allocate as they go; the others keep their workspace.
bool KeepsExpertWorkspace(const Setup& setup) {
  return setup.footprint.stored == nullptr || setup.footprint.stored->method != "mxfp4";
}

}  // namespace

Overheads::Overheads(const Setup& setup, const FittedTerms& terms, int64_t embedding_bytes)
    : terms_(&terms),
      tensor_parallel_(setup.settings.tp > 1),
      distributed_(setup.settings.tp * setup.settings.pp > 1) {
  const PlanSettings& settings = setup.settings;
  const double element = Real(DtypeBytes(settings.dtype));
  const double tokens = Real(settings.max_batched_tokens);
  const double hidden_states = tokens * Real(setup.inventory->hidden_size) * element;

  double widest = 0;
  double workspace = 0;
  for (const BlockInventory& block : setup.inventory->distinct_blocks) {
    const FeedForwardGeometry& mlp = block.feed_forward;
    const int64_t width = std::max(
        {mlp.dense_width, mlp.shared_width, block.recurrent ? block.recurrent->conv_channels : 0});
    widest = std::max({widest, kMlpCopies * tokens * Real(width) / Real(setup.attention_tp()),
                       LatentExpansion(setup, block)});
    // Every attention group's tokens meet in the experts.
    workspace =
        std::max(workspace, tokens * Real(settings.dp_attention) * ExpertWorkspace(setup, mlp));
    experts_ = experts_ || mlp.experts > 0;
  }
  resident_ = MiB(terms.activation_mib);
  forward_ = widest * element + terms.forward_copies * hidden_states;
  (KeepsExpertWorkspace(setup) ? resident_ : forward_) += workspace * element;
  sampling_ = SamplerBytes(setup, terms) + terms.output_copies * hidden_states;

  if (setup.towers) {
    resident_ += MiB(terms.tower_mib) + hidden_states;
    for (const TowerInventory& tower : setup.inventory->towers) {
      encoding_ = std::max(encoding_, element * EncodingElements(setup, tower, terms.tower_copies));
    }
  } else if (!settings.eager && setup.engine() == EngineKind::kVllm) {
    // torch.compile tunes the embedding's kernel on a table of the same size. Multimodal models
    // look their tokens up outside the compiled graph.
    compiling_ = Real(embedding_bytes) + terms.output_copies * hidden_states;
  }

  const bool v2 = setup.profile->runner == Runner::kV2;
  runtime_ = MiB(v2 ? terms.v2_runtime_mib : terms.runtime_mib);
  if (!settings.eager) {
    constexpr int64_t kFullSet = 512;
    const double graphs =
        GraphCount(setup.graph_batch) + (setup.profile->prefill_graphs ? GraphCount(kFullSet) : 0);
    graph_share_ = graphs / GraphCount(kFullSet) * (v2 ? terms.v2_graph_scale : 1);
  }
}

StageOverheads Overheads::OfStage(int64_t blocks, bool first, bool last, const Gpu& gpu) const {
  const bool hopper = HopperOrLater(gpu);
  const double warm = std::max({forward_, first ? encoding_ : 0, last ? sampling_ : 0});
  const double cold = std::max(warm, first ? compiling_ : 0);
  double runtime = runtime_;
  if (hopper) {
    runtime += MiB(terms_->hopper_runtime_mib + (tensor_parallel_ ? terms_->collective_mib : 0));
  }
  const double graphs = terms_->graph_mib + terms_->graph_block_mib * Real(blocks) +
                        (experts_ ? terms_->graph_experts_mib : 0);
  return {.activation = Bytes(resident_ + cold),
          .sampling = last ? Bytes(resident_ + sampling_) : 0,
          .compiling = Bytes(cold - warm),
          .runtime = Bytes(runtime),
          .graphs = Bytes(graph_share_ * MiB(graphs)),
          .context = ContextBytes(gpu)};
}

int64_t Overheads::ContextBytes(const Gpu& gpu) const {
  if (HopperOrLater(gpu)) return kHopperContextBytes + (distributed_ ? kHopperNcclBytes : 0);
  return kContextBytes + (distributed_ ? kNcclBytes : 0);
}

}  // namespace blockfit
