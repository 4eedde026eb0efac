// The arithmetic and conditions of recipes, which read like Python's. Scope evaluates them.

#ifndef BLOCKFIT_PLANNER_RECIPE_FORMULA_H_
#define BLOCKFIT_PLANNER_RECIPE_FORMULA_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "quant/base/json.h"

namespace blockfit::recipe {

// clang-format off
enum class Operator : uint8_t {
  kNumber, kText,
  // These read the setting that the term's `text` names. kName tries the local names first.
  kName, kSetting, kItem, kLength, kIsList, kIsSet, kCount, kScale, kPosition,
  kIf, kOr, kAnd, kNot,
  kEqual, kUnequal, kLess, kAtMost, kGreater, kAtLeast,
  kAdd, kSubtract, kMultiply, kDivide, kRemainder, kMin, kMax, kPower, kSumOfPrimes,
};
// clang-format on

struct Term {
  Operator op = Operator::kNumber;
  int64_t number = 0;
  std::string_view text;
  std::vector<Term> operands;  // Those of kIf are the value, the condition and the alternative.
};

struct Formula {
  JsonNode source;  // What errors name.
  Term term;
};

// A formula is a whole number, a boolean or text. The document must outlive the result.
absl::StatusOr<Formula> ParseFormula(const JsonNode& source);
absl::StatusOr<Formula> ParseFormula(const JsonNode& source, std::string_view text);

}  // namespace blockfit::recipe

#endif  // BLOCKFIT_PLANNER_RECIPE_FORMULA_H_
