#include "planner/spec/heads.h"

#include <cstddef>
#include <ranges>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "planner/recipe/recipe.h"
#include "planner/recipe/scope.h"
#include "quant/base/json.h"

namespace blockfit {
namespace {

constexpr HeadClass kUsualHeads[] = {
    {"ForCausalLM", HeadKind::kTokens},
    {"LMHeadModel", HeadKind::kTokens},
    {"ForConditionalGeneration", HeadKind::kTokens},
    {"ForSequenceClassification", HeadKind::kLabels},
    {"HeadsModel", HeadKind::kRefused},
};

HeadClass ClassNamed(std::string_view name, const recipe::Lineage& family,
                     recipe::Reading& reading) {
  for (const recipe::RecipePtr& ancestor : std::views::reverse(family.recipes)) {
    for (const auto& [ending, kind] : reading.Members(ancestor->own.source["heads"])) {
      if (name.ends_with(ending)) return {ending, reading.Choose(kind, "head", kHeadKinds)};
    }
  }
  for (const HeadClass& usual : kUsualHeads) {
    if (name.ends_with(usual.ending)) return usual;
  }
  if (name.ends_with("Model") && !absl::StrContains(name, "For")) return {"Model", HeadKind::kBare};
  return {};
}

}  // namespace

HeadClass ReadHeadClass(const JsonNode& config, const recipe::Lineage& family,
                        recipe::Reading& reading) {
  const JsonNode architecture = config["architectures"][size_t{0}];
  const HeadClass head =
      ClassNamed(reading.Take(architecture.StringOr("ForCausalLM")), family, reading);
  if (head.kind == HeadKind::kRefused) {
    reading.Fail(architecture.Error("blockfit does not model this class's head for this family",
                                    absl::StatusCode::kUnimplemented));
  }
  return head;
}

}  // namespace blockfit
