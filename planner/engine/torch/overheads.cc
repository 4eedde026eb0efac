#include "planner/engine/torch/overheads.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "planner/engine/torch/precision.h"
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

double SamplerBytes(const Setup& setup, const TorchRules& rules, const FittedTerms& terms,
                    int64_t sequences) {
  double bytes = terms.v2_sampler_bytes;
  if (rules.runner == "sorting_sampler") bytes = terms.sorting_sampler_bytes;
  if (rules.runner == "v1") bytes = terms.sampler_bytes;
  const double wider_logits = Real(DtypeBytes(setup.settings.dtype) - 2);
  return Real(sequences) * Real(setup.inventory->vocab_size) * (bytes + wider_logits);
}

// MXFP4's kernels allocate as they go; the others keep their workspace.
bool KeepsExpertWorkspace(const Setup& setup) { return QuantMethod(setup.footprint) != "mxfp4"; }

}  // namespace

Overheads::Overheads(const Setup& setup, const TorchRules& rules, const Warmup& warmup,
                     int64_t embedding_bytes)
    : setup_(setup), terms_(setup.terms != nullptr ? *setup.terms : FittedTerms::BuiltIn()) {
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
  resident_ = MiB(terms_.activation_mib);
  forward_ = widest * element + terms_.forward_copies * hidden_states;
  (rules.keeps_expert_workspace && KeepsExpertWorkspace(setup) ? resident_ : forward_) +=
      terms_.workspace_share * workspace * element;
  sampling_ = SamplerBytes(setup, rules, terms_, setup.pools ? 0 : warmup.sampled_sequences) +
              terms_.output_copies * hidden_states;

  if (setup.towers) {
    resident_ += MiB(terms_.tower_mib) + hidden_states;
    for (const TowerInventory& tower : setup.inventory->towers) {
      encoding_ =
          std::max(encoding_, element * EncodingElements(setup, tower, terms_.tower_copies));
    }
  } else if (!settings.eager && setup.features().compiles && warmup.compiles_embedding) {
    // torch.compile tunes the embedding's kernel on a table of the same size. Multimodal models
    // look their tokens up outside the compiled graph.
    compiling_ = Real(embedding_bytes) + terms_.output_copies * hidden_states;
  }

  const bool sglang = rules.runner == "sglang";
  const bool v2 = sglang || rules.runner == "v2";
  runtime_ = MiB(v2 ? terms_.v2_runtime_mib : terms_.runtime_mib);
  constexpr int64_t kFullSet = 512;
  const double graphs =
      GraphCount(warmup.graph_batch) + (rules.prefill_graphs ? GraphCount(kFullSet) : 0);
  graph_share_ = graphs / GraphCount(kFullSet);
  if (v2) graph_share_ *= sglang ? terms_.sglang_graph_scale : terms_.v2_graph_scale;
  // Graphs hold the tokens that all attention groups send to the experts.
  graph_share_ *= std::sqrt(Real(warmup.graph_groups));
}

double Overheads::WarmPeak(const Stage& stage) const {
  const bool last = stage.end_block == setup_.inventory->num_blocks();
  return std::max({forward_, stage.first_block == 0 ? encoding_ : 0, last ? sampling_ : 0});
}

int64_t Overheads::Activations(const Stage& stage) const {
  const double peak = std::max(WarmPeak(stage), stage.first_block == 0 ? compiling_ : 0);
  return Corrected(Bytes(resident_ + peak), setup_.request->corrections.activation_bytes);
}

int64_t Overheads::Runtime(const Stage& stage) const {
  const double hopper =
      terms_.hopper_runtime_mib + (setup_.settings.tp > 1 ? terms_.collective_mib : 0);
  return Corrected(Bytes(runtime_ + (HopperOrLater(*stage.gpu) ? MiB(hopper) : 0)),
                   setup_.request->corrections.runtime_bytes);
}

int64_t Overheads::Graphs(const Stage& stage) const {
  if (setup_.settings.eager || !setup_.features().graphs) return 0;
  const double full_set = terms_.graph_mib +
                          terms_.graph_block_mib * Real(stage.end_block - stage.first_block) +
                          (experts_ ? terms_.graph_experts_mib : 0);
  return Corrected(Bytes(graph_share_ * MiB(full_set)), setup_.request->corrections.graph_bytes);
}

int64_t Overheads::ContextOn(const Gpu& gpu) const {
  const bool distributed = setup_.settings.tp * setup_.settings.pp > 1;
  const bool large = HopperOrLater(gpu);
  int64_t collectives = large ? kHopperNcclBytes : kNcclBytes;
  if (gpu.vendor == GpuVendor::kAmd) collectives = Bytes(MiB(terms_.rccl_mib));
  return Corrected((large ? kHopperContextBytes : kContextBytes) + (distributed ? collectives : 0),
                   setup_.request->corrections.context_bytes);
}

int64_t Overheads::Sampling(const Stage& stage) const {
  return stage.end_block == setup_.inventory->num_blocks() ? Bytes(resident_ + sampling_) : 0;
}

int64_t Overheads::Compiling(const Stage& stage) const {
  return stage.first_block == 0 ? Bytes(compiling_ - WarmPeak(stage)) : 0;
}

}  // namespace blockfit
