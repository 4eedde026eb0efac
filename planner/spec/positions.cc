#include "planner/spec/positions.h"

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "planner/inventory/inventory.h"
#include "planner/recipe/scope.h"
#include "planner/spec/layer_types.h"
#include "quant/base/json.h"
#include "quant/base/limits.h"
#include "quant/base/names.h"

namespace blockfit {
namespace {

// Video positions can run past the text's, so multimodal tables are this many times as long.
constexpr int64_t kMultimodalTableFactor = 4;

std::string_view RopeType(const JsonNode& rope, recipe::Scope& scope) {
  return scope.reading().Take(
      rope[rope["rope_type"].present() ? "rope_type" : "type"].StringOr("default"));
}

// The rope parameters that scale. A config has one set, or one for each kind of layer.
JsonNode ScaledRope(recipe::Scope& scope) {
  JsonNode rope = scope.Find("rope_parameters");
  for (const auto& [kind, nested] : scope.reading().Members(rope)) {
    if (nested["factor"].present()) return nested;
  }
  return rope;
}

bool IsLongRope(std::string_view type) { return type == "longrope" || type == "su"; }

int64_t OriginalPositions(const JsonNode& rope, int64_t positions, recipe::Scope& scope) {
  const int64_t at_top = scope.OptionalSize("original_max_position_embeddings", kMaxDeclaredContext)
                             .value_or(positions);
  return scope.reading().Take(
      rope["original_max_position_embeddings"].IntOr(at_top, 1, kMaxDeclaredContext));
}

// Under llama3 and LongRoPE scaling, max_position_embeddings is the scaled length already.
int64_t Scale(int64_t positions, const JsonNode& rope, recipe::Scope& scope) {
  const std::string_view type = RopeType(rope, scope);
  if (type == "llama3" || IsLongRope(type) || !rope["factor"].present()) return positions;
  if (type == "yarn") positions = OriginalPositions(rope, positions, scope);
  const double scaled =
      scope.reading().Take(rope["factor"].Double()) * static_cast<double>(positions);
  if (scaled >= 1 && scaled <= static_cast<double>(kMaxDeclaredContext))
    return static_cast<int64_t>(scaled);
  scope.reading().Fail(rope["factor"].Error(
      absl::StrCat("it must give a context from 1 to ", kMaxDeclaredContext, " tokens")));
  return positions;
}

int64_t RotaryWidth(const AttentionGeometry& attention, LayerType type, recipe::Scope& scope) {
  // Latent and compressed attention rotate only a part that is set aside for it.
  if (attention.is_latent()) return attention.rope_width;
  if (const std::optional<int64_t> given = scope.OptionalSize("rotary_dim")) return *given;
  JsonNode rope = scope.Find("rope_parameters");
  if (rope[NameOf(kLayerTypes, type)].present()) rope = rope[NameOf(kLayerTypes, type)];
  if (RopeType(rope, scope) == "proportional") return attention.key_width;  // Padded with zeros.
  JsonNode factor = rope["partial_rotary_factor"];
  if (!factor.present()) factor = scope.Find("partial_rotary_factor");
  const double share = scope.reading().Take(factor.DoubleOr(1));
  if (share >= 0 && share <= 1)
    return static_cast<int64_t>(share * static_cast<double>(attention.key_width));
  scope.reading().Fail(factor.Error("expected a number from 0 to 1"));
  return 0;
}

}  // namespace

std::optional<int64_t> ReadMaxContext(recipe::Scope& scope) {
  std::optional<int64_t> positions = scope.OptionalSize("model_max_length", kMaxDeclaredContext);
  if (!positions) positions = scope.OptionalSize("max_position_embeddings", kMaxDeclaredContext);
  if (!positions || scope.Holds("context_is_scaled")) return positions;
  return Scale(*positions, ScaledRope(scope), scope);
}

std::optional<LayerRotary> ReadRotary(LayerType type, const AttentionGeometry& attention,
                                      recipe::Scope& scope) {
  const std::optional<int64_t> declared =
      scope.OptionalSize("max_position_embeddings", kMaxDeclaredContext);
  if (!declared || type == LayerType::kCross || !scope.Holds("rotary")) {
    return std::nullopt;
  }
  const int64_t width = RotaryWidth(attention, type, scope);
  if (width == 0) return std::nullopt;
  if (type == LayerType::kSliding && scope.Holds("local_rotary")) {
    return LayerRotary{.table = {.positions = *declared, .width = width}, .local = true};
  }
  const JsonNode rope = ScaledRope(scope);
  int64_t positions = Scale(*declared, rope, scope);
  // LongRoPE keeps a table for short contexts beside the one for long contexts.
  if (IsLongRope(RopeType(rope, scope))) positions += OriginalPositions(rope, positions, scope);
  if (rope["mrope_section"].present()) positions *= kMultimodalTableFactor;
  return LayerRotary{.table = {.positions = positions, .width = width}};
}

}  // namespace blockfit
