#include "planner/spec/positions.h"

#include <cstdint>
#include <optional>
#include <string_view>
#include <variant>

#include "absl/strings/str_cat.h"
#include "planner/inventory/inventory.h"
#include "planner/spec/layer_spec.h"
#include "planner/spec/schedule.h"
#include "planner/spec/settings.h"
#include "quant/base/json.h"
#include "quant/base/limits.h"
#include "quant/base/names.h"

namespace blockfit {
namespace {

// Video positions can run past the text's, so multimodal tables are this many times as long.
constexpr int64_t kMultimodalTableFactor = 4;

std::string_view RopeType(const JsonNode& rope, Settings& settings) {
  return settings.Take(
      rope[rope["rope_type"].present() ? "rope_type" : "type"].StringOr("default"));
}

// The rope parameters that scale. A config has one set, or one for each kind of layer.
JsonNode ScaledRope(Settings& settings) {
  JsonNode rope = settings.Find("rope_parameters");
  for (const auto& [kind, nested] : settings.Members(rope)) {
    if (nested["factor"].present()) return nested;
  }
  return rope;
}

bool IsLongRope(std::string_view type) { return type == "longrope" || type == "su"; }

int64_t OriginalPositions(const JsonNode& rope, int64_t positions, Settings& settings) {
  const int64_t at_top =
      settings.OptionalSize("original_max_position_embeddings", kMaxDeclaredContext)
          .value_or(positions);
  return settings.Take(
      rope["original_max_position_embeddings"].IntOr(at_top, 1, kMaxDeclaredContext));
}

// Under llama3 and LongRoPE scaling, max_position_embeddings is the scaled length already.
int64_t Scale(int64_t positions, const JsonNode& rope, Settings& settings) {
  const std::string_view type = RopeType(rope, settings);
  if (type == "llama3" || IsLongRope(type) || !rope["factor"].present()) return positions;
  if (type == "yarn") positions = OriginalPositions(rope, positions, settings);
  const double scaled = settings.Take(rope["factor"].Double()) * static_cast<double>(positions);
  if (scaled >= 1 && scaled <= static_cast<double>(kMaxDeclaredContext))
    return static_cast<int64_t>(scaled);
  settings.Fail(rope["factor"].Error(
      absl::StrCat("it must give a context from 1 to ", kMaxDeclaredContext, " tokens")));
  return positions;
}

int64_t RotaryWidth(const HeadAttentionSpec& spec, LayerType type, Settings& settings) {
  if (const std::optional<int64_t> given = settings.OptionalSize("rotary_dim")) return *given;
  JsonNode rope = settings.Find("rope_parameters");
  if (rope[NameOf(kLayerTypes, type)].present()) rope = rope[NameOf(kLayerTypes, type)];
  if (RopeType(rope, settings) == "proportional") return spec.head_dim;  // Padded with zeros.
  JsonNode factor = rope["partial_rotary_factor"];
  if (!factor.present()) factor = settings.Find("partial_rotary_factor");
  const double share = settings.Take(factor.DoubleOr(1));
  if (share >= 0 && share <= 1)
    return static_cast<int64_t>(share * static_cast<double>(spec.head_dim));
  settings.Fail(factor.Error("expected a number from 0 to 1"));
  return 0;
}

// Latent and compressed attention rotate only a part that is set aside for it.
int64_t RotaryWidth(const auto& spec, LayerType /*type*/, Settings& /*settings*/) {
  return spec.rope_dim;
}

}  // namespace

std::optional<int64_t> ReadMaxContext(Settings& settings) {
  std::optional<int64_t> positions = settings.OptionalSize("model_max_length", kMaxDeclaredContext);
  if (!positions) positions = settings.OptionalSize("max_position_embeddings", kMaxDeclaredContext);
  if (!positions || settings.Flag("context_is_scaled")) return positions;
  return Scale(*positions, ScaledRope(settings), settings);
}

std::optional<LayerRotary> ReadRotary(LayerType type, const LayerSpec& layer, Settings& settings) {
  const std::optional<int64_t> declared =
      settings.OptionalSize("max_position_embeddings", kMaxDeclaredContext);
  if (!layer.attention || !declared || type == LayerType::kCross || !settings.Flag("rotary")) {
    return std::nullopt;
  }
  const int64_t width = std::visit(
      [&](const auto& spec) { return RotaryWidth(spec, type, settings); }, *layer.attention);
  if (width == 0) return std::nullopt;
  if (type == LayerType::kSliding && settings.Flag("local_rotary")) {
    return LayerRotary{.table = {.positions = *declared, .width = width}, .local = true};
  }
  const JsonNode rope = ScaledRope(settings);
  int64_t positions = Scale(*declared, rope, settings);
  // LongRoPE keeps a table for short contexts beside the one for long contexts.
  if (IsLongRope(RopeType(rope, settings)))
    positions += OriginalPositions(rope, positions, settings);
  if (rope["mrope_section"].present()) positions *= kMultimodalTableFactor;
  return LayerRotary{.table = {.positions = positions, .width = width}};
}

}  // namespace blockfit
