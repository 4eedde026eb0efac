#include <cstdint>
#include <string_view>

#include "planner/inventory/inventory.h"
#include "planner/inventory/parts.h"
#include "planner/inventory/tensor_writer.h"
#include "planner/spec/layer_spec.h"
#include "quant/layout/dtype.h"

namespace blockfit {
namespace {

void AddMlp(const MlpSpec& spec, int64_t hidden, const TensorWriter& out) {
  if (spec.kind == MlpKind::kGated) {
    out.Linear("gate_proj", spec.width, hidden, kByOutput, spec.bias);
  }
  if (spec.kind == MlpKind::kFused) {
    out.Linear("gate_up_proj", 2 * spec.width, hidden, kByOutput, spec.bias);
  } else {
    out.Linear("up_proj", spec.width, hidden, kByOutput, spec.bias);
  }
  out.Linear("down_proj", hidden, spec.width, kByInput, spec.bias);
}

void AddRoutedExperts(const MixtureSpec& spec, int64_t hidden, const TensorWriter& out) {
  const MlpSpec& expert = spec.expert;
  if (spec.layout == ExpertLayout::kSeparate) {
    AddMlp(expert, hidden, out.Numbered(spec.experts));
    return;
  }
  const TensorWriter stack =
      out.Repeated(spec.experts).Transposed(spec.layout == ExpertLayout::kStackedTransposed);
  if (expert.kind == MlpKind::kPlain) {
    stack.StackedLinear("up_proj", 1, expert.width, hidden, kByOutput, expert.bias);
  } else {
    stack.StackedLinear("gate_up_proj", 2, expert.width, hidden, kByOutput, expert.bias);
  }
  stack.StackedLinear("down_proj", 1, hidden, expert.width, kByInput, expert.bias);
}

void AddMixture(const MixtureSpec& spec, int64_t hidden, const TensorWriter& out) {
  out.Linear("gate", spec.experts, hidden, kReplicated, spec.router_bias);
  if (spec.score_bias) {
    out.Add("gate.e_score_correction_bias", "", TensorKind::kBuffer, {spec.experts}, kReplicated)
        .dtype = Dtype::kFloat32;
  }
  if (spec.latent_width > 0) {
    const TensorWriter latent = out.As(TensorRole::kMlp);
    latent.Linear("fc1_latent_proj", spec.latent_width, hidden, kReplicated, spec.latent_bias);
    latent.Linear("fc2_latent_proj", hidden, spec.latent_width, kReplicated, spec.latent_bias);
  }
  AddRoutedExperts(spec, spec.latent_width > 0 ? spec.latent_width : hidden,
                   out.Module("experts", TensorRole::kRoutedExpert));
  if (spec.shared) {
    AddMlp(*spec.shared, hidden, out.Module("shared_experts", TensorRole::kSharedExpert));
  }
  if (spec.shared_gate) {
    out.Linear("shared_expert_gate", 1, hidden, kReplicated);
  }
}

}  // namespace

FeedForwardGeometry AddFeedForward(const LayerSpec& layer, int64_t hidden,
                                   const TensorWriter& out) {
  FeedForwardGeometry geometry;
  if (layer.mlp) {
    AddMlp(*layer.mlp, hidden, out.Module("mlp", TensorRole::kMlp));
    geometry.dense_width = layer.mlp->width;
  }
  if (layer.mixture) {
    const MixtureSpec& mixture = *layer.mixture;
    AddMixture(mixture, hidden, out.Module("moe", TensorRole::kRouter));
    geometry.experts = mixture.experts;
    geometry.experts_per_token = mixture.experts_per_token;
    geometry.expert_width = mixture.expert.width;
    geometry.shared_width = mixture.shared ? mixture.shared->width : 0;
  }
  return geometry;
}

}  // namespace blockfit
