#ifndef BLOCKFIT_QUANT_BASE_CHECKED_H_
#define BLOCKFIT_QUANT_BASE_CHECKED_H_

#include <cstdint>
#include <limits>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "quant/base/rounding.h"  // IWYU pragma: export

namespace blockfit {

// A 64-bit integer that remembers overflow, so that a formula is written plainly and checked once:
//
//   ASSIGN_OR_RETURN(int64_t bytes, (Checked(rows) * columns + 4).Value("the weight's size"));
class Checked {
 public:
  constexpr Checked() = default;
  constexpr Checked(int64_t value) : value_(value) {}  // NOLINT(*-explicit-constructor)

  constexpr bool overflowed() const { return value_ == kOverflow; }

  // The value, or an error that calls it `what`.
  absl::StatusOr<int64_t> Value(std::string_view what) const {
    if (!overflowed()) return value_;
    return absl::InvalidArgumentError(absl::StrCat(what, " overflows a 64-bit integer"));
  }

  constexpr int64_t ValueOr(int64_t fallback) const { return overflowed() ? fallback : value_; }

  friend constexpr Checked operator+(Checked a, Checked b) {
    int64_t sum = 0;
    return Either(a, b) || __builtin_add_overflow(a.value_, b.value_, &sum) ? kOverflow : sum;
  }
  friend constexpr Checked operator-(Checked a, Checked b) {
    int64_t rest = 0;
    return Either(a, b) || __builtin_sub_overflow(a.value_, b.value_, &rest) ? kOverflow : rest;
  }
  friend constexpr Checked operator*(Checked a, Checked b) {
    int64_t total = 0;
    return Either(a, b) || __builtin_mul_overflow(a.value_, b.value_, &total) ? kOverflow : total;
  }
  // Truncates. Dividing by zero counts as overflow.
  friend constexpr Checked operator/(Checked a, Checked b) {
    return Either(a, b) || b.value_ == 0 ? kOverflow : a.value_ / b.value_;
  }
  constexpr Checked& operator+=(Checked other) { return *this = *this + other; }
  constexpr Checked& operator-=(Checked other) { return *this = *this - other; }
  constexpr Checked& operator*=(Checked other) { return *this = *this * other; }

 private:
  static constexpr int64_t kOverflow = std::numeric_limits<int64_t>::min();

  static constexpr bool Either(Checked a, Checked b) { return a.overflowed() || b.overflowed(); }

  int64_t value_ = 0;
};

constexpr Checked CeilDiv(Checked value, int64_t step) {
  return value.overflowed() ? value : Checked(CeilDiv(value.ValueOr(0), step));
}
constexpr Checked RoundUp(Checked value, int64_t step) { return CeilDiv(value, step) * step; }

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_BASE_CHECKED_H_
