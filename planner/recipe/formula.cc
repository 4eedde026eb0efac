#include "planner/recipe/formula.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "quant/base/json.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"

namespace blockfit::recipe {
namespace {

constexpr int kComparison = 3;

struct Infix {
  std::string_view token;
  Operator op;
  int precedence;
};

constexpr Infix kInfixes[] = {
    {"or", Operator::kOr, 1},
    {"and", Operator::kAnd, 2},
    {"==", Operator::kEqual, kComparison},
    {"!=", Operator::kUnequal, kComparison},
    {"<", Operator::kLess, kComparison},
    {"<=", Operator::kAtMost, kComparison},
    {">", Operator::kGreater, kComparison},
    {">=", Operator::kAtLeast, kComparison},
    {"+", Operator::kAdd, 4},
    {"-", Operator::kSubtract, 4},
    {"*", Operator::kMultiply, 5},
    {"/", Operator::kDivide, 5},
    {"%", Operator::kRemainder, 5},
};

struct Function {
  std::string_view name;
  Operator op;
  bool takes_setting;  // Its first argument is the name of a setting.
  int arguments;
};

constexpr Function kFunctions[] = {
    {"len", Operator::kLength, true, 1},        {"is_list", Operator::kIsList, true, 1},
    {"is_set", Operator::kIsSet, true, 1},      {"count", Operator::kCount, true, 1},
    {"scale", Operator::kScale, true, 2},       {"min", Operator::kMin, false, 2},
    {"max", Operator::kMax, false, 2},          {"pow", Operator::kPower, false, 2},
    {"position", Operator::kPosition, true, 2}, {"sum_of_primes", Operator::kSumOfPrimes, false, 2},
};

bool IsWordLetter(unsigned char c) { return absl::ascii_isalnum(c) || c == '_' || c == '.'; }

class FormulaParser {
 public:
  explicit FormulaParser(std::string_view text) : rest_(text) { Advance(); }

  Term Conditional() {
    Term value = Binary(0);
    if (!Accept("if")) return value;
    Term choice = Apply(Operator::kIf, std::move(value));
    choice.operands.push_back(Binary(0));
    Expect("else");
    choice.operands.push_back(Conditional());
    return choice;
  }

  bool valid() const { return valid_ && token_.empty(); }

 private:
  static Term Apply(Operator op, Term operand) {
    Term term = {.op = op};
    term.operands.push_back(std::move(operand));
    return term;
  }

  // Returns the current token and finds the next: a word, a quoted text or an operator.
  std::string_view Advance() {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    size_t length = std::ranges::find_if_not(rest_, IsWordLetter) - rest_.begin();
    if (rest_.starts_with('\'')) length = rest_.find('\'', 1) + 1;
    if (length == 0) length = rest_.size() > 1 && rest_[1] == '=' ? 2 : 1;
    const std::string_view next = rest_.substr(0, length);
    rest_.remove_prefix(next.size());
    return std::exchange(token_, next);
  }

  bool Accept(std::string_view token) { return token_ == token && !Advance().empty(); }
  void Expect(std::string_view token) { valid_ &= Accept(token); }

  std::string_view Word() {
    valid_ &= !token_.empty() && IsWordLetter(token_.front());
    return Advance();
  }

  Term Binary(int least_precedence) {
    Term left = Accept("not") ? Apply(Operator::kNot, Binary(kComparison)) : Operand();
    while (true) {
      const Infix* infix = std::ranges::find(kInfixes, token_, &Infix::token);
      if (infix == std::end(kInfixes) || infix->precedence < least_precedence) return left;
      Advance();
      // Text can only be compared with a name.
      const bool takes_text = left.op == Operator::kName &&
                              (infix->op == Operator::kEqual || infix->op == Operator::kUnequal);
      left = Apply(infix->op, std::move(left));
      if (takes_text && token_.size() > 1 && token_.starts_with('\'') && token_.ends_with('\'')) {
        const std::string_view quoted = Advance();
        left.operands.push_back(
            {.op = Operator::kText, .text = quoted.substr(1, quoted.size() - 2)});
      } else {
        left.operands.push_back(Binary(infix->precedence + 1));
      }
    }
  }

  Term Operand() {
    if (Accept("(")) {
      Term inner = Conditional();
      Expect(")");
      return inner;
    }
    const std::string_view word = Word();
    if (int64_t number = 0; absl::SimpleAtoi(word, &number)) return {.number = number};
    const Function* function = std::ranges::find(kFunctions, word, &Function::name);
    if (function != std::end(kFunctions) && Accept("(")) return Call(*function);
    if (!Accept("[")) return {.op = Operator::kName, .text = word};
    Term item = Apply(Operator::kItem, Conditional());
    item.text = word;
    Expect("]");
    return item;
  }

  Term Call(const Function& function) {
    Term call = function.takes_setting ? Term{.op = function.op, .text = Word()}
                                       : Apply(function.op, Conditional());
    if (function.arguments == 2) {
      Expect(",");
      call.operands.push_back(Conditional());
    }
    Expect(")");
    return call;
  }

  std::string_view rest_;
  std::string_view token_;
  bool valid_ = true;
};

}  // namespace

absl::StatusOr<Formula> ParseFormula(const JsonNode& source, std::string_view text) {
  if (std::cmp_greater(text.size(), kMaxFormulaBytes)) {
    return source.Error("this formula is too long, or nested too deeply");
  }
  FormulaParser parser(text);
  Formula formula = {.source = source, .term = parser.Conditional()};
  if (!parser.valid()) return source.Error("this is not a valid formula");
  return formula;
}

absl::StatusOr<Formula> ParseFormula(const JsonNode& source) {
  if (source.is_string()) return ParseFormula(source, *source.String());
  if (source.is_bool())
    return Formula{.source = source, .term = {.number = *source.Bool() ? 1 : 0}};
  ASSIGN_OR_RETURN(const int64_t number, source.Int());
  return Formula{.source = source, .term = {.number = number}};
}

}  // namespace blockfit::recipe
