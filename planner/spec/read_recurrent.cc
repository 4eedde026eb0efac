#include <cstdint>
#include <optional>

#include "absl/strings/str_cat.h"
#include "planner/spec/layer_spec.h"
#include "planner/spec/read_layer.h"
#include "planner/spec/settings.h"
#include "quant/base/checked.h"
#include "quant/base/names.h"

namespace blockfit {
namespace {

// Mamba's "auto" rank has one dimension for this many of the model's.
constexpr int64_t kHiddenPerTimeStepRank = 16;

int64_t ReadMambaChannels(Settings& settings) {
  if (const std::optional<int64_t> given = settings.OptionalSize("mamba_channels")) return *given;
  return settings.Size("mamba_expand") * settings.Size("hidden_size");
}

RecurrentSpec ReadMamba(Settings& settings) {
  const int64_t usual_rank = CeilDiv(settings.Size("hidden_size"), kHiddenPerTimeStepRank);
  return MambaSpec{.channels = ReadMambaChannels(settings),
                   .state = settings.Size("mamba_d_state"),
                   .kernel = settings.Size("conv_kernel"),
                   .time_step_rank = settings.OptionalSize("mamba_dt_rank").value_or(usual_rank),
                   .input_bias = settings.Flag("mixer_input_bias"),
                   .output_bias = settings.Flag("mixer_output_bias"),
                   .conv_bias = settings.Flag("conv_bias"),
                   .inner_norms = settings.Flag("mixer_norm")};
}

// Configs give the heads' width, the channels in all, or both.
int64_t ReadMamba2HeadDim(int64_t heads, Settings& settings) {
  if (!settings.Find("mamba_expand").present()) return settings.Size("mamba_d_head");
  const int64_t channels = ReadMambaChannels(settings);
  const int64_t head_dim = settings.OptionalSize("mamba_d_head").value_or(channels / heads);
  if (heads * head_dim == channels) return head_dim;
  settings.Reject("mamba_n_heads",
                  absl::StrCat("that many heads of ", head_dim, " do not make the mixer's ",
                               channels, " channels"));
  return 1;
}

RecurrentSpec ReadMamba2(Settings& settings) {
  const int64_t heads = settings.Size("mamba_n_heads");
  return Mamba2Spec{.heads = heads,
                    .head_dim = ReadMamba2HeadDim(heads, settings),
                    .groups = settings.Size("mamba_n_groups"),
                    .state = settings.Size("mamba_d_state"),
                    .kernel = settings.Size("conv_kernel"),
                    .input_bias = settings.Flag("mixer_input_bias"),
                    .output_bias = settings.Flag("mixer_output_bias"),
                    .conv_bias = settings.Flag("conv_bias"),
                    .gated_norm = settings.Flag("mixer_norm")};
}

RecurrentSpec ReadGatedDelta(Settings& settings) {
  return GatedDeltaSpec{.key_heads = settings.Size("linear_num_key_heads"),
                        .value_heads = settings.Size("linear_num_value_heads"),
                        .key_dim = settings.Size("linear_key_head_dim"),
                        .value_dim = settings.Size("linear_value_head_dim"),
                        .kernel = settings.Size("conv_kernel"),
                        .fused_inputs = settings.Flag("fused_mixer_inputs")};
}

RecurrentSpec ReadChannelDelta(Settings& settings) {
  return ChannelDeltaSpec{.heads = settings.Size("linear_num_heads"),
                          .head_dim = settings.Size("linear_head_dim"),
                          .kernel = settings.Size("conv_kernel")};
}

RecurrentSpec ReadLightning(Settings& settings) {
  return LightningSpec{.heads = settings.Size("num_attention_heads"),
                       .head_dim = ReadHeadDim(settings)};
}

RecurrentSpec ReadShortConvolution(Settings& settings) {
  return ShortConvolutionSpec{.kernel = settings.Size("conv_kernel"),
                              .bias = settings.Flag("conv_bias")};
}

RecurrentSpec RejectRecurrent(Settings& settings) {
  settings.Reject("layer_types", "this family has no recurrent layers");
  return ShortConvolutionSpec{};
}

constexpr Named<RecurrentSpec (*)(Settings&)> kRecurrentParts[] = {
    {"none", RejectRecurrent},
    {"mamba", ReadMamba},
    {"mamba2", ReadMamba2},
    {"gated_delta", ReadGatedDelta},
    {"channel_delta", ReadChannelDelta},
    {"lightning", ReadLightning},
    {"short_convolution", ReadShortConvolution},
};

}  // namespace

RecurrentSpec ReadRecurrent(Settings& settings) {
  return settings.Choice("recurrent", kRecurrentParts)(settings);
}

}  // namespace blockfit
