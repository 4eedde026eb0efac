// How a Scope evaluates formulas.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "planner/recipe/formula.h"
#include "planner/recipe/scope.h"
#include "quant/base/checked.h"
#include "quant/base/json.h"
#include "quant/base/limits.h"

namespace blockfit::recipe {
namespace {

// Of terms within terms, through any number of named formulas.
constexpr int kMaxTermDepth = 256;
constexpr int64_t kDivisionsPerStep = 16;

Checked Power(int64_t base, int64_t exponent) {
  // Only a trivial base could take a larger exponent.
  if (exponent < 0 || exponent > 62) return Checked(base) / 0;
  Checked power = 1;
  for (int64_t i = 0; i < exponent; ++i) power *= base;
  return power;
}

// Division by zero counts as overflow.
Checked Operate(Operator op, int64_t a, int64_t b) {
  // clang-format off
  switch (op) {
    case Operator::kEqual: return a == b ? 1 : 0;
    case Operator::kUnequal: return a != b ? 1 : 0;
    case Operator::kLess: return a < b ? 1 : 0;
    case Operator::kAtMost: return a <= b ? 1 : 0;
    case Operator::kGreater: return a > b ? 1 : 0;
    case Operator::kAtLeast: return a >= b ? 1 : 0;
    case Operator::kAdd: return Checked(a) + b;
    case Operator::kSubtract: return Checked(a) - b;
    case Operator::kMultiply: return Checked(a) * b;
    case Operator::kDivide: return Checked(a) / b;
    case Operator::kRemainder: return Checked(a) - (Checked(a) / b * b);
    case Operator::kPower: return Power(a, b);
    case Operator::kMin: return std::min(a, b);
    default: return std::max(a, b);
  }
  // clang-format on
}

}  // namespace

int64_t Scope::Evaluate(const Formula& formula) {
  const Formula* outer = std::exchange(formula_, &formula);
  const int64_t value = Value(formula.term);
  formula_ = outer;
  return value;
}

bool Scope::Holds(const Formula& formula) {
  const Formula* outer = std::exchange(formula_, &formula);
  const bool holds = Truth(formula.term);
  formula_ = outer;
  return holds;
}

void Scope::Bind(std::string_view name, const Formula& formula) {
  // Each name makes later look-ups slower.
  reading_.Spend(std::ssize(locals_) / 8, formula.source);
  locals_.push_back({name, Evaluate(formula)});
}

// As a condition, a setting that is not set is false. As a value, it is an error.
bool Scope::Truth(const Term& term) {
  if (!Enter()) return false;
  bool holds = false;
  if (term.op == Operator::kName && FindLocal(term.text) == nullptr) {
    holds = Holds(term.text);
  } else if (term.op == Operator::kOr) {
    holds = Truth(term.operands[0]) || Truth(term.operands[1]);
  } else {
    holds = Compute(term) != 0;
  }
  --depth_;
  return holds;
}

int64_t Scope::Value(const Term& term) {
  if (!Enter()) return 1;
  const int64_t value = Compute(term);
  --depth_;
  return value;
}

bool Scope::Enter() {
  if (!reading_.Spend(1, formula_->source)) return false;
  if (++depth_ <= kMaxTermDepth) return true;
  reading_.Fail(formula_->source.Error("this formula refers to itself, or is nested too deeply"));
  return false;
}

// The left side of "or", which may be a setting that is not set, or an item that is null.
int64_t Scope::ValueOrZero(const Term& term) {
  if (term.op == Operator::kOr) {
    const int64_t first = ValueOrZero(term.operands[0]);
    return first != 0 ? first : ValueOrZero(term.operands[1]);
  }
  if (term.op == Operator::kItem &&
      Find(term.text)[static_cast<size_t>(Value(term.operands[0]))].is_null()) {
    return 0;
  }
  if (term.op != Operator::kName || FindLocal(term.text) != nullptr) return Value(term);
  return OptionalSize(term.text).value_or(0);
}

int64_t Scope::Compute(const Term& term) {
  const auto number = [](bool truth) -> int64_t { return truth ? 1 : 0; };
  switch (term.op) {
    case Operator::kNumber:
      return term.number;
    case Operator::kName:
      if (const Local* local = FindLocal(term.text)) return local->number;
      [[fallthrough]];
    case Operator::kSetting:
      if (const std::optional<int64_t> computed = Computed(term.text)) return *computed;
      if (const std::optional<int64_t> given = Number(term.text, 1, kMaxDimension)) return *given;
      return Size(term.text);
    case Operator::kItem:
      return Item(term);
    case Operator::kLength:
      return Length(term);
    case Operator::kIsList:
      return number(Find(term.text).is_array());
    case Operator::kIsSet: {
      if (const std::optional<int64_t> computed = Computed(term.text))
        return number(*computed != 0);
      const JsonNode value = Find(term.text);
      return number(value.present() && (!value.is_string() || *value.String() != "auto"));
    }
    case Operator::kCount:
      if (const Local* local = FindLocal(term.text)) return local->number;
      return Count(term.text);
    case Operator::kScale:
      return Scale(term);
    case Operator::kPosition:
      return Position(term);
    case Operator::kSumOfPrimes:
      return SumOfPrimes(term);
    case Operator::kIf:
      return Value(term.operands[Truth(term.operands[1]) ? 0 : 2]);
    case Operator::kOr: {
      const int64_t first = ValueOrZero(term.operands[0]);
      return first != 0 ? first : Value(term.operands[1]);
    }
    case Operator::kAnd:
      return number(Truth(term.operands[0]) && Truth(term.operands[1]));
    case Operator::kNot:
      return number(!Truth(term.operands[0]));
    default:
      if (term.operands[1].op != Operator::kText) return Arithmetic(term);
      return number((Text(term.operands[0].text) == term.operands[1].text) ==
                    (term.op == Operator::kEqual));
  }
}

int64_t Scope::Arithmetic(const Term& term) {
  const int64_t a = Value(term.operands[0]);
  const int64_t b = Value(term.operands[1]);
  const Checked result = Operate(term.op, a, b);
  if (result.overflowed() && b == 0) reading_.Fail(formula_->source.Error("this divides by zero"));
  if (result.overflowed()) reading_.Overflow(config_.keys);
  return result.ValueOr(1);
}

int64_t Scope::Length(const Term& term) {
  const JsonNode list = Find(term.text);
  if (!list.is_number() && !list.is_array()) reading_.Fail(list.Error("expected a list"));
  return list.is_array() ? static_cast<int64_t>(list.size()) : 1;
}

// A lone number stands for every item of a list.
int64_t Scope::Item(const Term& term) {
  const JsonNode list = Find(term.text);
  if (!list.is_array()) return Size(term.text);
  const Local* layers = FindLocal("layers");
  if (term.operands[0].text == "layer" && layers != nullptr &&
      std::cmp_not_equal(list.size(), layers->number)) {
    reading_.Fail(list.Error(absl::StrCat("expected one width, or ", layers->number)));
  }
  return Number(list[static_cast<size_t>(Value(term.operands[0]))], 1, kMaxDimension);
}

// A setting that may be fractional, times a whole number, rounded down.
int64_t Scope::Scale(const Term& term) {
  const double scaled =
      reading_.Take(Find(term.text).Double()) * static_cast<double>(Value(term.operands[0]));
  if (scaled >= 1 && scaled <= static_cast<double>(kMaxDimension)) {
    return static_cast<int64_t>(scaled);
  }
  Reject(term.text, absl::StrCat("it must leave a size from 1 to ", kMaxDimension));
  return 1;
}

// Counts from 1, among the distinct items in rising order. It is 0 for a number that is not listed.
int64_t Scope::Position(const Term& term) {
  const std::vector<int64_t> listed = Numbers(Find(term.text));
  const std::set<int64_t> distinct(listed.begin(), listed.end());
  const auto found = distinct.find(Value(term.operands[0]));
  return found == distinct.end() ? 0 : std::distance(distinct.begin(), found) + 1;
}

// Hashed n-gram tables take successive primes as their lengths.
int64_t Scope::SumOfPrimes(const Term& term) {
  int64_t candidate = std::max<int64_t>(Value(term.operands[0]), 2);
  int64_t wanted = Value(term.operands[1]);
  if (candidate > kMaxDimension) reading_.Overflow(config_.keys);
  int64_t sum = 0;
  for (; wanted > 0 && reading_.ok(); ++candidate) {
    int64_t divisor = 2;
    while (divisor * divisor <= candidate && candidate % divisor != 0) ++divisor;
    reading_.Spend(1 + divisor / kDivisionsPerStep, formula_->source);
    if (divisor * divisor <= candidate) continue;
    sum += candidate;
    --wanted;
  }
  return sum;
}

}  // namespace blockfit::recipe
