#include "planner/plan/fitted_terms.h"

#include "planner/plan/engine_data.h"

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
