#include "planner/workload/traffic.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "fmt/format.h"
#include "planner/workload/lengths.h"
#include "quant/base/errors.h"
#include "quant/base/limits.h"
#include "quant/base/names.h"
#include "quant/base/status_macros.h"
#include "quant/base/text.h"
#include "quant/base/units.h"

namespace blockfit {
namespace {

constexpr auto kArrivals = std::to_array<Named<Arrivals>>(
    {{"staggered", Arrivals::kStaggered}, {"together", Arrivals::kTogether}});

constexpr auto kPhases = std::to_array<Named<Phase>>(
    {{"both", Phase::kBoth}, {"prefill", Phase::kPrefill}, {"decode", Phase::kDecode}});

constexpr auto kTimeUnits = std::to_array<Named<double>>({{"ms", 1e-3},
                                                          {"s", 1},
                                                          {"sec", 1},
                                                          {"second", 1},
                                                          {"min", 60},
                                                          {"minute", 60},
                                                          {"h", 3600},
                                                          {"hour", 3600},
                                                          {"day", 86'400}});

absl::StatusOr<double> ParseTimeUnit(std::string_view text) {
  return ParseName(kTimeUnits, "unit of time", absl::StripAsciiWhitespace(text));
}

absl::StatusOr<double> ParseSeconds(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  const size_t unit = text.find_last_of("0123456789") + 1;
  if (unit == 0 || unit == text.size()) {
    return BadInput("'{}' is not a time with its unit, such as 50ms or 2s", Abbreviate(text));
  }
  ASSIGN_OR_RETURN(const double number, ParseNumber(text.substr(0, unit)));
  ASSIGN_OR_RETURN(const double scale, ParseTimeUnit(text.substr(unit)));
  if (number <= 0 || number > 1e9) return BadInput("'{}' is no usable limit", Abbreviate(text));
  return number * scale;
}

}  // namespace

absl::StatusOr<Arrivals> ParseArrivals(std::string_view text) {
  return ParseName(kArrivals, "kind of arrivals", text);
}
std::string_view ArrivalsName(Arrivals arrivals) { return NameOf(kArrivals, arrivals); }

absl::StatusOr<Phase> ParsePhase(std::string_view text) {
  return ParseName(kPhases, "phase", text);
}
std::string_view PhaseName(Phase phase) { return NameOf(kPhases, phase); }

std::string_view LatencyName(Latency latency) {
  return latency == Latency::kFirstToken ? "ttft" : "tpot";
}

absl::StatusOr<double> ParseRate(std::string_view text) {
  const std::pair<std::string_view, std::string_view> sides =
      absl::StrSplit(text, absl::MaxSplits('/', 1));
  ASSIGN_OR_RETURN(const double count, ParseNumber(absl::StripAsciiWhitespace(sides.first)));
  ASSIGN_OR_RETURN(const double seconds, ParseTimeUnit(sides.second.empty() ? "s" : sides.second));
  const double rate = count / seconds;
  if (rate >= 1e-6 && rate <= kMaxConcurrency) return rate;
  return BadInput("a rate is from a millionth to the limit of {} requests a second, not {}",
                  FormatCount(kMaxConcurrency), rate);
}

absl::StatusOr<std::vector<LatencyLimit>> ParseLimits(Latency latency, std::string_view text) {
  constexpr size_t kMostLimits = 8;
  std::vector<LatencyLimit> limits;
  for (std::string_view part : absl::StrSplit(text, ',')) {
    if (limits.size() == kMostLimits) return BadInput("give at most {} limits", kMostLimits);
    LatencyLimit& limit = limits.emplace_back(LatencyLimit{.latency = latency});
    if (const size_t equals = part.find('='); equals != std::string_view::npos) {
      if (const std::string_view name = absl::StripAsciiWhitespace(part.substr(0, equals));
          !SameName(name, "mean")) {
        ASSIGN_OR_RETURN(limit.percentile, ParsePercentile(name));
      }
      part.remove_prefix(equals + 1);
    }
    ASSIGN_OR_RETURN(limit.seconds, ParseSeconds(part));
  }
  return limits;
}

std::string FormatSeconds(double seconds) {
  if (!std::isfinite(seconds)) return "unbounded";
  if (seconds < 0.9995) return fmt::format("{:.3g} ms", seconds * 1e3);
  return seconds < 999.5 ? fmt::format("{:.3g} s", seconds) : fmt::format("{:.0f} s", seconds);
}

std::string LimitLabel(const LatencyLimit& limit) {
  return fmt::format("{} time {} token",
                     limit.percentile ? fmt::format("p{:g}", 100 * *limit.percentile) : "mean",
                     limit.latency == Latency::kFirstToken ? "to first" : "per");
}

std::vector<LengthShare> RunningLengths(const Traffic& traffic, int64_t context) {
  double weight = 0;
  double mean = 0;
  double square = 0;
  for (const auto& [length, share] : traffic.output.outline()) {
    const auto tokens = static_cast<double>(length);
    weight += share * tokens;
    mean += share * tokens * tokens;
    square += share * tokens * tokens * tokens;
  }
  mean /= weight;
  // Two answers stand for them all, with their mean and variance: a short one, and the longest.
  const auto longest = static_cast<double>(traffic.output.outline().back().tokens);
  const double variance = std::max(square / weight - mean * mean, 0.0);
  const double gap = longest - mean;
  const bool alike = variance < 1 || gap < 1;
  const double long_share = alike ? 1 : variance / (variance + gap * gap);
  const std::array<std::pair<double, double>, 2> answers = {
      {{alike ? mean : longest, long_share}, {alike ? 0 : mean - variance / gap, 1 - long_share}}};

  std::vector<LengthShare> mix;
  mix.reserve(2 * traffic.input.outline().size());
  for (const auto& [tokens, share] : answers) {
    if (share <= 0) continue;
    for (const LengthShare& prompt : traffic.input.outline()) {
      mix.push_back(
          {std::min<int64_t>(prompt.tokens + std::llround(tokens), context), prompt.share * share});
    }
  }
  return mix;
}

}  // namespace blockfit
