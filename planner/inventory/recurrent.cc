#include <cstdint>
#include <string_view>
#include <variant>

#include "planner/inventory/inventory.h"
#include "planner/inventory/parts.h"
#include "planner/inventory/tensor_writer.h"
#include "planner/spec/layer_spec.h"

namespace blockfit {
namespace {

RecurrentGeometry Add(const MambaSpec& spec, int64_t hidden, const TensorWriter& out) {
  out.Linear("in_proj", 2 * spec.channels, hidden, kByOutput, spec.input_bias);
  out.Convolution("conv1d", spec.channels, spec.kernel, kByOutput, spec.conv_bias);
  out.Linear("x_proj", spec.time_step_rank + (2 * spec.state), spec.channels, kByInput);
  out.Linear("dt_proj", spec.channels, spec.time_step_rank, kByOutput,
             /*bias=*/true);
  out.Parameter("A_log", {spec.channels, spec.state}, kByOutput);
  out.Parameter("D", {spec.channels}, kByOutput);
  out.Linear("out_proj", hidden, spec.channels, kByInput, spec.output_bias);
  if (spec.inner_norms) {
    out.Norm("dt_layernorm", {spec.time_step_rank});
    out.Norm("b_layernorm", {spec.state});
    out.Norm("c_layernorm", {spec.state});
  }
  return {.kind = RecurrentKind::kMamba,
          .conv_channels = spec.channels,
          .conv_kernel = spec.kernel,
          .heads = spec.channels,
          .head_width = 1,
          .state_width = spec.state};
}

RecurrentGeometry Add(const Mamba2Spec& spec, int64_t hidden, const TensorWriter& out) {
  const int64_t channels = spec.heads * spec.head_dim;
  const int64_t b_and_c = 2 * spec.groups * spec.state;
  const int64_t convolved = channels + b_and_c;
  const Split by_group = {.axis = 0, .grouped_extent = b_and_c, .groups = spec.groups};
  out.Linear("in_proj", channels + convolved + spec.heads, hidden, by_group, spec.input_bias);
  out.Convolution("conv1d", convolved, spec.kernel, by_group, spec.conv_bias);
  for (const std::string_view leaf : {"dt_bias", "A_log", "D"}) {
    out.Parameter(leaf, {spec.heads}, kByOutput);
  }
  if (spec.gated_norm) {
    out.Norm("norm", {channels}, NormKind::kWeight, kByOutput);
  }
  out.Linear("out_proj", hidden, channels, kByInput, spec.output_bias);
  return {.kind = RecurrentKind::kMamba2,
          .conv_channels = convolved,
          .conv_kernel = spec.kernel,
          .grouped_channels = b_and_c,
          .groups = spec.groups,
          .heads = spec.heads,
          .head_width = spec.head_dim,
          .state_width = spec.state};
}

RecurrentGeometry Add(const GatedDeltaSpec& spec, int64_t hidden, const TensorWriter& out) {
  const int64_t values = spec.value_heads * spec.value_dim;
  const int64_t convolved = (2 * spec.key_heads * spec.key_dim) + values;
  if (spec.fused_inputs) {
    out.Linear("in_proj_qkvz", convolved + values, hidden, kByOutput);
    out.Linear("in_proj_ba", 2 * spec.value_heads, hidden, kByOutput);
  } else {
    out.Linear("in_proj_qkv", convolved, hidden, kByOutput);
    out.Linear("in_proj_z", values, hidden, kByOutput);
    out.Linear("in_proj_b", spec.value_heads, hidden, kByOutput);
    out.Linear("in_proj_a", spec.value_heads, hidden, kByOutput);
  }
  out.Convolution("conv1d", convolved, spec.kernel, kByOutput, /*bias=*/false);
  out.Parameter("dt_bias", {spec.value_heads}, kByOutput);
  out.Parameter("A_log", {spec.value_heads}, kByOutput);
  out.Norm("norm", {spec.value_dim});
  out.Linear("out_proj", hidden, values, kByInput);
  return {.kind = RecurrentKind::kGatedDelta,
          .conv_channels = convolved,
          .conv_kernel = spec.kernel,
          .heads = spec.value_heads,
          .head_width = spec.value_dim,
          .state_width = spec.key_dim};
}

RecurrentGeometry Add(const ChannelDeltaSpec& spec, int64_t hidden, const TensorWriter& out) {
  const int64_t channels = spec.heads * spec.head_dim;
  for (const std::string_view leaf : {"q_proj", "k_proj", "v_proj"}) {
    out.Linear(leaf, channels, hidden, kByOutput);
  }
  for (const std::string_view leaf : {"q_conv1d", "k_conv1d", "v_conv1d"}) {
    out.Convolution(leaf, channels, spec.kernel, kByOutput, /*bias=*/false);
  }
  out.Linear("f_a_proj", spec.head_dim, hidden, kReplicated);
  out.Linear("f_b_proj", channels, spec.head_dim, kByOutput);
  out.Parameter("dt_bias", {channels}, kByOutput);
  out.Parameter("A_log", {1, 1, spec.heads, 1}, {.axis = 2});
  out.Linear("b_proj", spec.heads, hidden, kByOutput);
  out.Linear("g_a_proj", spec.head_dim, hidden, kReplicated);
  out.Linear("g_b_proj", channels, spec.head_dim, kByOutput);
  out.Norm("o_norm", {spec.head_dim});
  out.Linear("o_proj", hidden, channels, kByInput);
  return {.kind = RecurrentKind::kGatedDelta,
          .conv_channels = 3 * channels,
          .conv_kernel = spec.kernel,
          .heads = spec.heads,
          .head_width = spec.head_dim,
          .state_width = spec.head_dim};
}

RecurrentGeometry Add(const LightningSpec& spec, int64_t hidden, const TensorWriter& out) {
  const int64_t channels = spec.heads * spec.head_dim;
  out.Linear("qkv_proj", 3 * channels, hidden, kByOutput);
  out.Linear("output_gate", channels, hidden, kByOutput);
  out.Norm("norm", {channels}, NormKind::kWeight, kByOutput);
  out.Linear("out_proj", hidden, channels, kByInput);
  return {.kind = RecurrentKind::kLinearAttention,
          .heads = spec.heads,
          .head_width = spec.head_dim,
          .state_width = spec.head_dim};
}

RecurrentGeometry Add(const ShortConvolutionSpec& spec, int64_t hidden, const TensorWriter& out) {
  out.Linear("in_proj", 3 * hidden, hidden, kByOutput, spec.bias);
  out.Convolution("conv", hidden, spec.kernel, kByOutput, spec.bias);
  out.Linear("out_proj", hidden, hidden, kByInput, spec.bias);
  return {.kind = RecurrentKind::kShortConvolution,
          .conv_channels = hidden,
          .conv_kernel = spec.kernel};
}

}  // namespace

RecurrentGeometry AddRecurrent(const RecurrentSpec& spec, int64_t hidden, const TensorWriter& out) {
  const TensorWriter module = out.Module("mixer", TensorRole::kRecurrent);
  return std::visit([&](const auto& part) { return Add(part, hidden, module); }, spec);
}

}  // namespace blockfit
