// Parts that widen or feed the residual stream, in and around every block.

#include <cstdint>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "planner/inventory/inventory.h"
#include "planner/inventory/parts.h"
#include "planner/inventory/tensor_writer.h"
#include "planner/spec/model_spec.h"

namespace blockfit {
namespace {

// Weights that mix `streams` copies of the stream into `outputs` coefficients.
void AddHyperConnection(std::string_view stem, int64_t outputs, int64_t scales,
                        const ModelSpec& model, const TensorWriter& out) {
  out.Parameter(absl::StrCat(stem, "_fn"), {outputs, model.hyper_connections * model.hidden_size});
  out.Parameter(absl::StrCat(stem, "_base"), {outputs});
  out.Parameter(absl::StrCat(stem, "_scale"), {scales});
}

}  // namespace

void AddResidualToBlock(const ModelSpec& model, const TensorWriter& out) {
  const int64_t hidden = model.hidden_size;
  if (const int64_t streams = model.hyper_connections; streams > 0) {
    // One coefficient into the part, one out of it, and one for each pair.
    const int64_t coefficients = (2 + streams) * streams;
    AddHyperConnection("hc_attn", coefficients, 3, model, out);
    AddHyperConnection("hc_ffn", coefficients, 3, model, out);
  }
  if (const int64_t streams = model.alternating_updates; streams > 0) {
    out.Parameter("altup.correct_output_scale", {hidden});
    out.Linear("altup.correction_coefs", streams, streams, kReplicated);
    out.Linear("altup.prediction_coefs", streams * streams, streams, kReplicated);
    out.Linear("altup.modality_router", streams, hidden, kReplicated);
    out.Norm("altup.router_norm", {hidden});
  }
  if (const int64_t width = model.per_layer_width; width > 0) {
    out.Linear("per_layer_input_gate", width, hidden, kReplicated);
    out.Linear("per_layer_projection", hidden, width, kReplicated);
    out.Norm("post_per_layer_input_norm", {hidden});
  }
}

void AddResidualToEnds(const ModelSpec& model, const TensorWriter& before,
                       const TensorWriter& after) {
  const int64_t hidden = model.hidden_size;
  if (model.hyper_connections > 0) {
    AddHyperConnection("hc_head", model.hyper_connections, 1, model, after);
  }
  if (const int64_t others = model.alternating_updates - 1; others > 0) {
    before.Repeated(others).Linear("altup_projections.{}", hidden, hidden, kByOutput);
    after.Repeated(others).Linear("altup_unembed_projections.{}", hidden, hidden, kByOutput);
  }
  if (model.per_layer_width > 0) {
    const int64_t all_layers = static_cast<int64_t>(model.schedule.size()) * model.per_layer_width;
    before.As(TensorRole::kEmbedding)
        .Embedding("embed_tokens_per_layer", model.per_layer_vocab_size, all_layers, kByOutput);
    before.Linear("per_layer_model_projection", all_layers, hidden, kByOutput);
    before.Norm("per_layer_projection_norm", {model.per_layer_width});
  }
}

}  // namespace blockfit
