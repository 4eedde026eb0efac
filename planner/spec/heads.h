// What sits on top of a model, which the class that saved it decides.

#ifndef BLOCKFIT_PLANNER_SPEC_HEADS_H_
#define BLOCKFIT_PLANNER_SPEC_HEADS_H_

#include <cstdint>
#include <string_view>

#include "planner/recipe/recipe.h"
#include "planner/recipe/scope.h"
#include "quant/base/json.h"
#include "quant/base/names.h"

namespace blockfit {

enum class HeadKind : uint8_t {
  kTokens,
  kLabels,
  kOwn,   // Only what the family writes for it.
  kBare,  // No head, and no module around the blocks.
  kRefused,
};

inline constexpr Named<HeadKind> kHeadKinds[] = {
    {"tokens", HeadKind::kTokens}, {"labels", HeadKind::kLabels},   {"own", HeadKind::kOwn},
    {"bare", HeadKind::kBare},     {"refused", HeadKind::kRefused},
};

struct HeadClass {
  std::string_view ending;  // Of the class's name, such as "ForMaskedLM".
  HeadKind kind = HeadKind::kRefused;

  // How recipes see it.
  recipe::Local AsLocal() const { return {.name = "head_class", .text = ending}; }
};

// Reads the config's `architectures`, by the family's "heads" and then by the usual endings.
HeadClass ReadHeadClass(const JsonNode& config, const recipe::Lineage& family,
                        recipe::Reading& reading);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_SPEC_HEADS_H_
