#include "quant/base/units.h"

#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "fmt/format.h"
#include "quant/base/checked.h"
#include "quant/base/errors.h"
#include "quant/base/names.h"
#include "quant/base/text.h"

namespace blockfit {
namespace {

constexpr auto kSizeUnits = std::to_array<Named<int64_t>>({
    {"", 1},
    {"B", 1},
    {"KiB", kKiB},
    {"MiB", kMiB},
    {"GiB", kGiB},
    {"TiB", kGiB* kKiB},
    {"Ki", kKiB},
    {"Mi", kMiB},
    {"Gi", kGiB},
    {"Ti", kGiB* kKiB},
    {"kB", 1'000},
    {"MB", 1'000'000},
    {"GB", 1'000'000'000},
    {"TB", 1'000'000'000'000},
});

constexpr auto kTokenUnits = std::to_array<Named<int64_t>>(
    {{"", 1}, {"k", 1'000}, {"K", kKiB}, {"m", 1'000'000}, {"M", kMiB}});

struct Quantity {
  std::string_view number;
  std::string_view unit;
};

Quantity SplitUnit(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  std::string_view number = text;
  while (!number.empty() && absl::ascii_isalpha(number.back())) number.remove_suffix(1);
  return {.number = number, .unit = text.substr(number.size())};
}

// `number` of `unit`, or nothing if that is negative, too large, or a fraction of a bare count.
std::optional<int64_t> Multiply(std::string_view number, int64_t unit) {
  if (const absl::StatusOr<int64_t> whole = ParseInteger(number); whole.ok()) {
    const int64_t product = (Checked(*whole) * unit).ValueOr(-1);
    return product >= 0 ? std::optional(product) : std::nullopt;
  }
  const double product = ParseNumber(number).value_or(-1) * static_cast<double>(unit);
  if (unit == 1 || product < 0 || product >= 0x1p63) return std::nullopt;
  return std::llround(product);
}

}  // namespace

absl::StatusOr<int64_t> ParseInteger(std::string_view text) {
  if (int64_t value = 0; absl::SimpleAtoi(text, &value)) return value;
  const double number = ParseNumber(text).value_or(0.5);
  if (number != std::trunc(number)) return BadInput("'{}' is not a whole number", Abbreviate(text));
  if (std::abs(number) > 0x1p53) return BadInput("'{}' is too large", Abbreviate(text));
  return static_cast<int64_t>(number);
}

absl::StatusOr<double> ParseNumber(std::string_view text) {
  if (double value = 0; absl::SimpleAtod(text, &value) && std::isfinite(value)) return value;
  return BadInput("'{}' is not a number", Abbreviate(text));
}

absl::StatusOr<int64_t> ParseSize(std::string_view text) {
  const auto [number, unit] = SplitUnit(text);
  if (unit.size() == 1 && absl::StrContains("KMGT", absl::ascii_toupper(unit[0]))) {
    return BadInput("'{0}' is ambiguous; write {0}iB (powers of 1,024) or {0}B (powers of 1,000)",
                    Abbreviate(text));
  }
  for (const auto& [name, size] : kSizeUnits) {
    if (!SameName(name, unit)) continue;
    if (const std::optional<int64_t> bytes = Multiply(number, size)) return *bytes;
  }
  return BadInput("'{}' is not a size, such as 24GiB, 24GB or a number of bytes", Abbreviate(text));
}

absl::StatusOr<int64_t> ParseTokenCount(std::string_view text) {
  const auto [number, unit] = SplitUnit(text);
  for (const auto& [name, size] : kTokenUnits) {
    if (name != unit) continue;
    if (const std::optional<int64_t> tokens = Multiply(number, size)) return *tokens;
  }
  return BadInput("'{}' is not a number of tokens, such as 4096, 32k (32,000) or 32K (32,768)",
                  Abbreviate(text));
}

std::string FormatBytes(int64_t bytes) {
  const auto value = static_cast<double>(bytes);
  if (std::abs(value) >= kGiB) return FormatGiB(bytes) + " GiB";
  if (std::abs(value) >= kMiB) return fmt::format("{:.1f} MiB", value / kMiB);
  if (std::abs(value) >= kKiB) return fmt::format("{:.1f} KiB", value / kKiB);
  return fmt::format("{} B", bytes);
}

std::string FormatGiB(int64_t bytes, int decimals) {
  return fmt::format("{:.{}f}", static_cast<double>(bytes) / kGiB, decimals);
}

std::string FormatCount(int64_t count) { return fmt::format("{}", fmt::group_digits(count)); }

std::string FormatCount(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", FormatCount(count), noun, count == 1 ? "" : "s");
}

}  // namespace blockfit
