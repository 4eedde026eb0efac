#include "planner/spec/read_layer.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "planner/inventory/inventory.h"
#include "planner/inventory/tensor_vocabulary.h"
#include "planner/spec/layer_spec.h"
#include "planner/spec/schedule.h"
#include "planner/spec/settings.h"
#include "planner/spec/tensor_names.h"
#include "quant/base/checked.h"
#include "quant/base/json.h"
#include "quant/base/limits.h"
#include "quant/base/names.h"
#include "quant/layout/dtype.h"

namespace blockfit {
namespace {

constexpr Named<MlpKind> kMlpKinds[] = {
    {"gated", MlpKind::kGated}, {"fused", MlpKind::kFused}, {"plain", MlpKind::kPlain}};

constexpr Named<ExpertLayout> kExpertLayouts[] = {
    {"separate", ExpertLayout::kSeparate},
    {"stacked", ExpertLayout::kStacked},
    {"stacked_transposed", ExpertLayout::kStackedTransposed}};

// Llama's original rule for gated MLPs: two thirds of the declared width, scaled and rounded up.
int64_t ShrinkMlpWidth(int64_t declared, Settings& settings) {
  const int64_t width = 2 * declared / 3;
  const JsonNode multiplier = settings.Find("mlp_width_multiplier");
  const double scaled = settings.Take(multiplier.DoubleOr(1), 1.0) * static_cast<double>(width);
  if (std::isnan(scaled) || scaled < 1 || scaled > static_cast<double>(kMaxDimension)) {
    settings.Reject(width == 0 ? "intermediate_size" : "mlp_width_multiplier",
                    absl::StrCat("it must leave an MLP width from 1 to ", kMaxDimension));
    return 1;
  }
  if (!multiplier.present()) return width;
  return RoundUp(static_cast<int64_t>(scaled), settings.Size("mlp_width_multiple"));
}

int64_t ReadMlpWidth(const LayerChoice& choice, Settings& settings) {
  int64_t width = choice.mlp_width;
  if (width == 0) {
    const bool derived =
        !settings.Find("intermediate_size").present() && settings.Find("mlp_ratio").present();
    width = derived ? settings.Size("mlp_ratio") * settings.Size("hidden_size")
                    : settings.Size("intermediate_size");
  }
  if (settings.Flag("shrink_mlp_width")) width = ShrinkMlpWidth(width, settings);
  return choice.shares_kv && settings.Flag("shared_kv_doubles_mlp") ? 2 * width : width;
}

// Shared experts are one MLP, whose width is given outright or as a number of experts.
std::optional<MlpSpec> ReadSharedExperts(const MlpSpec& expert, Settings& settings) {
  const int64_t width = settings.Find("shared_expert_intermediate_size").present()
                            ? settings.Count("shared_expert_intermediate_size")
                            : settings.Count("n_shared_experts", kMaxExperts) * expert.width;
  if (width == 0) return std::nullopt;
  return MlpSpec{.kind = expert.kind, .width = width, .bias = settings.Flag("mlp_bias")};
}

MixtureSpec ReadMixture(Settings& settings) {
  MixtureSpec spec = {.experts = settings.Size("num_experts", kMaxExperts),
                      // Some families have no default, and no shape depends on it.
                      .experts_per_token = settings.OptionalSize("num_experts_per_tok").value_or(0),
                      .expert = {.kind = settings.Choice("mlp", kMlpKinds),
                                 .width = settings.Size("moe_intermediate_size"),
                                 .bias = settings.Flag("expert_bias")},
                      .layout = settings.Choice("expert_layout", kExpertLayouts),
                      .router_bias = settings.Flag("router_bias"),
                      .score_bias = settings.Flag("score_bias"),
                      .latent_width = settings.OptionalSize("moe_latent_size").value_or(0),
                      .latent_bias = settings.Flag("mlp_bias"),
                      .shared_gate = settings.Flag("shared_expert_gate")};
  spec.shared = ReadSharedExperts(spec.expert, settings);
  if (spec.experts_per_token > spec.experts) {
    settings.Reject("num_experts_per_tok",
                    absl::StrCat("there are only ", spec.experts, " experts"));
  }
  return spec;
}

void ReadFeedForward(const LayerChoice& choice, Settings& settings, LayerSpec& layer) {
  if (choice.scheduled.mlp == MlpType::kNone) return;
  const bool sparse =
      choice.scheduled.mlp != MlpType::kDense &&
      settings.Count("num_experts", kMaxExperts) >= settings.Count("fewest_experts");
  if (sparse) layer.mixture = ReadMixture(settings);
  if (!sparse || settings.Flag("mlp_beside_experts")) {
    layer.mlp = {.kind = settings.Choice("mlp", kMlpKinds),
                 .width = ReadMlpWidth(choice, settings),
                 .bias = settings.Flag("mlp_bias")};
  }
}

// A layer whose window is switched off, or not given, sees everything.
void ReadSpan(LayerType type, Settings& settings, LayerSpec& layer) {
  const bool compressed =
      type == LayerType::kCompressedSparse || type == LayerType::kHeavilyCompressed;
  if (compressed && !std::holds_alternative<CompressedAttentionSpec>(*layer.attention)) {
    settings.Reject("layer_types", "this family has no compressed attention");
  }
  if (type == LayerType::kCross) {
    layer.span = AttentionSpan::kCross;
  } else if (type == LayerType::kChunked) {
    layer.window = settings.Count("attention_chunk_size", kMaxDeclaredContext);
    if (layer.window > 0) layer.span = AttentionSpan::kChunked;
  } else if ((type == LayerType::kSliding || compressed) && settings.Flag("use_sliding_window")) {
    layer.window = settings.Count("sliding_window", kMaxDeclaredContext);
    if (layer.window == 0) return;
    layer.span = AttentionSpan::kSliding;
    // An encoder's declared window counts both directions.
    if (settings.Flag("bidirectional")) layer.window = (layer.window / 2) + 1;
  }
}

TensorSpec ReadListedTensor(std::string_view name, const JsonNode& entry, Settings& settings) {
  TensorSpec tensor = {.name = std::string(name)};
  const auto choose = [&](std::string_view key, const auto& table, auto fallback) {
    if (!entry[key].present()) return fallback;
    return settings.Take(
        entry[key].Parse([&](std::string_view text) { return ParseName(table, key, text); }));
  };
  tensor.role = choose("role", kTensorRoles, TensorRole::kOther);
  tensor.kind = choose("kind", kTensorKinds, TensorKind::kParameter);
  tensor.dtype = ReadDtype(entry["dtype"], settings);
  for (const JsonNode& extent : settings.Take(entry["shape"].Items())) {
    tensor.shape.push_back(extent.is_string() ? settings.Size(*extent.String())
                                              : settings.Size(extent));
  }
  if (tensor.kind == TensorKind::kLinear && tensor.shape.size() != 2) {
    settings.Fail(entry["shape"].Error("a linear weight has two dimensions"));
  }
  return tensor;
}

// A later entry's norms replace the earlier ones. Its tensors join them, and null removes one.
void ReadListed(Settings& settings, LayerSpec& layer) {
  for (const JsonNode& entry : settings.entries()) {
    if (entry["norms"].present()) layer.norms.clear();
    for (const JsonNode& norm : settings.Items(entry["norms"])) {
      layer.norms.emplace_back(settings.Take(norm.String()));
    }
    for (const auto& [key, tensor] : settings.Members(entry["tensors"])) {
      const std::string_view name = key;
      std::erase_if(layer.listed_tensors, [&](const TensorSpec& old) { return old.name == name; });
      if (tensor.present())
        layer.listed_tensors.push_back(ReadListedTensor(name, tensor, settings));
    }
  }
}

}  // namespace

LayerSpec ReadLayer(const LayerChoice& choice, Settings& settings) {
  LayerSpec layer;
  const LayerType type = choice.scheduled.type;
  if (type != LayerType::kRecurrent && type != LayerType::kNone) {
    layer.attention = ReadAttention(choice, settings);
    if (choice.evicts) ReadSpan(type, settings, layer);
  }
  if (type == LayerType::kRecurrent || type == LayerType::kHybrid) {
    layer.recurrent = ReadRecurrent(settings);
    const JsonNode dtype = settings.Find("state_dtype");
    if (dtype.String().value_or("") != "auto") layer.state_dtype = ReadDtype(dtype, settings);
  }
  ReadFeedForward(choice, settings, layer);
  ReadListed(settings, layer);
  ReadNames(settings, layer.names);
  return layer;
}

void ReadNames(Settings& settings, TensorNames& names) {
  for (const JsonNode& entry : settings.entries()) {
    for (const auto& [slot, name] : settings.Members(entry["names"])) {
      names.Set(slot, settings.Take(name.String()));
    }
  }
}

std::optional<Dtype> ReadDtype(const JsonNode& value, Settings& settings) {
  if (!value.present()) return std::nullopt;
  const std::optional<Dtype> dtype = ParseDtype(settings.Take(value.String()));
  if (!dtype) settings.Fail(value.Error("expected a dtype, such as bfloat16, float16 or float32"));
  return dtype;
}

}  // namespace blockfit
