#include "planner/towers/dimensions.h"

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "quant/base/checked.h"
#include "quant/base/json.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"
#include "quant/base/units.h"

namespace blockfit {

// Recursive descent over one formula's text.
class Dimensions::Parser {
 public:
  Parser(Dimensions& dimensions, const JsonNode& formula, std::string_view text)
      : dimensions_(dimensions), formula_(formula), rest_(text) {}

  absl::StatusOr<int64_t> Whole() {
    ASSIGN_OR_RETURN(const Checked value, Sum());
    if (!absl::StripAsciiWhitespace(rest_).empty()) return Malformed();
    if (value.overflowed()) return dimensions_.Blame("a tower's size overflows a 64-bit integer");
    return value.ValueOr(0);
  }

 private:
  absl::Status Malformed() const { return formula_.Error("this is not a valid formula"); }

  bool Take(std::string_view token) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    return absl::ConsumePrefix(&rest_, token);
  }

  std::string_view TakeWord() {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    size_t length = 0;
    while (length < rest_.size() &&
           (absl::ascii_isalnum(static_cast<unsigned char>(rest_[length])) ||
            rest_[length] == '_' || rest_[length] == '.')) {
      ++length;
    }
    const std::string_view word = rest_.substr(0, length);
    rest_.remove_prefix(length);
    return word;
  }

  absl::StatusOr<Checked> Sum() {
    if (++dimensions_.depth_ > kMaxJsonDepth) {
      return formula_.Error("this formula refers to itself, or is nested too deeply");
    }
    ASSIGN_OR_RETURN(Checked sum, Product());
    for (bool plus = false; (plus = Take("+")) || Take("-");) {
      ASSIGN_OR_RETURN(const Checked term, Product());
      sum = plus ? sum + term : sum - term;
    }
    --dimensions_.depth_;
    return sum;
  }

  absl::StatusOr<Checked> Product() {
    ASSIGN_OR_RETURN(Checked product, Operand());
    for (bool times = false; (times = Take("*")) || Take("/");) {
      ASSIGN_OR_RETURN(const Checked factor, Operand());
      if (!times && factor.ValueOr(1) == 0) return formula_.Error("this divides by zero");
      product = times ? product * factor : product / factor;
    }
    return product;
  }

  absl::StatusOr<Checked> Operand() {
    if (++dimensions_.steps_ > kMaxTowerSteps) {
      return formula_.Error(
          absl::StrCat("a tower may take at most ", FormatCount(kMaxTowerSteps), " steps"));
    }
    if (Take("(")) {
      ASSIGN_OR_RETURN(const Checked inner, Sum());
      if (!Take(")")) return Malformed();
      return inner;
    }
    if (Take("len(")) return Length();
    const std::string_view word = TakeWord();
    if (word.empty()) return Malformed();
    if (int64_t number = 0; absl::SimpleAtoi(word, &number)) return number;
    if (word == "text_hidden_size") return dimensions_.text_hidden_size_;
    if (const auto found = dimensions_.formulas_.find(word); found != dimensions_.formulas_.end()) {
      return dimensions_.Evaluate(found->second);
    }
    return ConfigValue(word);
  }

  absl::StatusOr<Checked> Length() {
    const JsonNode list = dimensions_.Find(TakeWord());
    if (!Take(")")) return Malformed();
    if (list.is_number()) return 1;
    if (!list.is_array()) return list.Error("expected a list");
    return static_cast<int64_t>(list.size());
  }

  absl::StatusOr<Checked> ConfigValue(std::string_view name) {
    JsonNode value = dimensions_.Find(name);
    if (Take("[")) {
      size_t index = 0;
      if (!absl::SimpleAtoi(TakeWord(), &index) || !Take("]")) return Malformed();
      if (value.is_array()) value = value[index];
    }
    const auto fallback = dimensions_.defaults_.find(name);
    if (fallback != dimensions_.defaults_.end() && fallback->second.is_bool()) {
      ASSIGN_OR_RETURN(const bool flag, value.Bool());
      return flag ? 1 : 0;
    }
    ASSIGN_OR_RETURN(const int64_t size, value.Int(1, kMaxDimension));
    if (value.file() != dimensions_.config_.file() && IsMainDimension(name)) {
      dimensions_.defaulted_.insert(
          absl::StrCat(dimensions_.section_[name].Path(), " (", size, ")"));
    }
    if (size > dimensions_.largest_value_ && value.file() == dimensions_.config_.file()) {
      dimensions_.largest_ = value;
      dimensions_.largest_value_ = size;
    }
    return size;
  }

  Dimensions& dimensions_;
  const JsonNode& formula_;
  std::string_view rest_;
};

namespace {

template <typename Values>
absl::Status Merge(const JsonNode& object, Values& values) {
  if (!object.present()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const auto members, object.Members());
  for (const auto& [name, value] : members) values.insert_or_assign(name, value);
  return absl::OkStatus();
}

}  // namespace

absl::Status Dimensions::SetDefaults(const JsonNode& values) { return Merge(values, defaults_); }
absl::Status Dimensions::Define(const JsonNode& formulas) { return Merge(formulas, formulas_); }

JsonNode Dimensions::Find(std::string_view name) const {
  std::string_view key = name;
  JsonNode given = absl::ConsumePrefix(&key, "top.") ? config_[key] : section_[key];
  const auto fallback = defaults_.find(name);
  return given.present() || fallback == defaults_.end() ? given : fallback->second;
}

absl::StatusOr<int64_t> Dimensions::Evaluate(const JsonNode& formula) {
  if (formula.is_bool()) return formula.Bool().value_or(false) ? 1 : 0;
  if (!formula.is_string()) return formula.Int();
  ASSIGN_OR_RETURN(const std::string_view text, formula.String());
  return Parser(*this, formula, text).Whole();
}

absl::StatusOr<int64_t> Dimensions::EvaluateOr(const JsonNode& formula, int64_t fallback) {
  if (!formula.present()) return fallback;
  return Evaluate(formula);
}

absl::StatusOr<int64_t> Dimensions::DefinedOr(std::string_view name, int64_t fallback) {
  const auto found = formulas_.find(name);
  if (found == formulas_.end()) return fallback;
  return Evaluate(found->second);
}

absl::Status Dimensions::Blame(std::string_view problem) const {
  return (largest_.present() ? largest_ : section_).Error(problem);
}

}  // namespace blockfit
