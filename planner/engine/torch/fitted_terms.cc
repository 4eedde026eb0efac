#include "planner/engine/torch/fitted_terms.h"

#include <algorithm>

#include "planner/engine/profile.h"
#include "quant/base/json.h"

namespace blockfit {

const FittedTerms& FittedTerms::BuiltIn() {
  static const FittedTerms kTerms = [] {
    const JsonDocument file = EngineData("overheads");
    FittedTerms read;
    const auto take = [&](const FittedTerm& term) {
      read.*term.value = file.root()["terms"][term.name].Double().value();
    };
    std::ranges::for_each(kOverheadTerms, take);
    std::ranges::for_each(kBandTerms, take);
    return read;
  }();
  return kTerms;
}

}  // namespace blockfit
