#include "planner/workload/lengths.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <numbers>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "fmt/format.h"
#include "quant/base/errors.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"
#include "quant/base/text.h"
#include "quant/base/units.h"

namespace blockfit {
namespace {

constexpr double kLastPercentile = 0.999;

absl::StatusOr<LengthShare> ParseLengthShare(std::string_view text) {
  const std::vector<std::string_view> halves = absl::StrSplit(text, ':');
  if (halves.size() != 2) {
    return BadInput("'{}' is not LENGTH:SHARE, as in 2k:70%,32k:30%", Abbreviate(text));
  }
  std::string_view share = absl::StripAsciiWhitespace(halves[1]);
  const double whole = absl::ConsumeSuffix(&share, "%") ? 100 : 1;
  LengthShare part;
  ASSIGN_OR_RETURN(part.tokens, ParseTokenCount(absl::StripAsciiWhitespace(halves[0])));
  ASSIGN_OR_RETURN(part.share, ParseNumber(share));
  part.share /= whole;
  return part;
}

double NormalShare(double score) { return std::erfc(-score / std::numbers::sqrt2) / 2; }

absl::Status CheckLength(int64_t tokens) {
  if (tokens >= 1 && tokens <= kMaxContextTokens) return absl::OkStatus();
  return BadInput("a length is from 1 to the limit of {} tokens, not {}",
                  FormatCount(kMaxContextTokens), FormatCount(tokens));
}

// A stated percentile, on the axes where a log-normal distribution is a straight line.
struct Knot {
  double score = 0;
  double log_tokens = 0;
};

// By rising score.
absl::StatusOr<std::vector<Knot>> ParseKnots(std::string_view text) {
  constexpr size_t kMostKnots = 32;
  std::vector<Knot> knots;
  for (const std::string_view part : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    const std::pair<std::string_view, std::string_view> sides =
        absl::StrSplit(part, absl::MaxSplits('=', 1));
    ASSIGN_OR_RETURN(const double share, ParsePercentile(sides.first));
    ASSIGN_OR_RETURN(const int64_t tokens,
                     ParseTokenCount(absl::StripAsciiWhitespace(sides.second)));
    RETURN_IF_ERROR(CheckLength(tokens));
    knots.push_back({NormalScore(share), std::log(static_cast<double>(tokens))});
  }
  if (knots.size() < 2 || knots.size() > kMostKnots) {
    return BadInput("give from 2 to {} percentiles, as in p50=2k,p99=30k", kMostKnots);
  }
  std::ranges::sort(knots, {}, &Knot::score);
  const auto out_of_order = [](const Knot& low, const Knot& high) {
    return low.score == high.score || low.log_tokens > high.log_tokens;
  };
  if (std::ranges::adjacent_find(knots, out_of_order) != knots.end()) {
    return BadInput("in '{}', a percentile is repeated, or a higher one is shorter",
                    Abbreviate(text));
  }
  return knots;
}

int64_t TokensAt(std::span<const Knot> knots, double score) {
  size_t above = 1;
  while (above + 1 < knots.size() && knots[above].score < score) ++above;
  const Knot& low = knots[above - 1];
  const Knot& high = knots[above];
  const double along = (score - low.score) / (high.score - low.score);
  const double tokens = std::exp(std::lerp(low.log_tokens, high.log_tokens, along));
  return std::llround(std::clamp<double>(tokens, 1, kMaxContextTokens));
}

// A fine mix that has each knot among its lengths, so that the stated percentiles come back
// exactly.
std::vector<LengthShare> MixThrough(std::span<const Knot> knots) {
  constexpr int kPoints = 100;
  const double reach = NormalScore(kLastPercentile);
  std::vector<double> scores;
  scores.reserve(kPoints + 1 + knots.size());
  for (int i = 0; i <= kPoints; ++i) scores.push_back(reach * (2.0 * i / kPoints - 1));
  for (const Knot& knot : knots) scores.push_back(knot.score);
  std::ranges::sort(scores);
  std::vector<LengthShare> mix;
  double below = 0;
  for (size_t i = 0; i < scores.size(); ++i) {
    const double within = i + 1 == scores.size() ? 1 : NormalShare((scores[i] + scores[i + 1]) / 2);
    mix.push_back({TokensAt(knots, scores[i]), within - std::exchange(below, within)});
  }
  return mix;
}

// Merges neighbours, more finely in the long tail, where the variance is.
std::vector<LengthShare> Outline(std::span<const LengthShare> parts) {
  constexpr auto kCuts = std::to_array({0.3, 0.55, 0.75, 0.87, 0.94, 0.975, 0.99, 0.997});
  if (parts.size() <= kCuts.size() + 1) return {parts.begin(), parts.end()};
  std::vector<LengthShare> outline;
  double below = 0;
  double share = 0;
  double tokens = 0;
  for (const LengthShare& part : parts) {
    share += part.share;
    tokens += part.share * static_cast<double>(part.tokens);
    if (&part == &parts.back() ||
        std::ranges::upper_bound(kCuts, below) != std::ranges::upper_bound(kCuts, below + share)) {
      outline.push_back({std::llround(std::exchange(tokens, 0) / share), share});
      below += std::exchange(share, 0);
    }
  }
  return outline;
}

}  // namespace

absl::StatusOr<std::vector<LengthShare>> ParseLengths(std::string_view text) {
  std::vector<LengthShare> mix;
  double total = 0;
  for (const std::string_view part : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    ASSIGN_OR_RETURN(mix.emplace_back(), ParseLengthShare(part));
    total += mix.back().share;
  }
  // Thirds typed as 33% are close enough.
  if (!(std::abs(total - 1) <= 0.0101)) {
    return BadInput("the shares in '{}' sum to {:.4g}%, not 100%", Abbreviate(text), 100 * total);
  }
  for (LengthShare& part : mix) part.share /= total;
  return mix;
}

absl::StatusOr<double> ParsePercentile(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  double percent = 0;
  if (absl::StartsWithIgnoreCase(text, "p") && absl::SimpleAtod(text.substr(1), &percent) &&
      percent >= 0.01 && percent <= 99.999) {
    return percent / 100;
  }
  return BadInput("'{}' is not a percentile such as p50, p99 or p99.9", Abbreviate(text));
}

double NormalScore(double share) {
  // The curve bends one way on each side of 0, so Newton's steps from there never overshoot.
  double score = 0;
  double step = 1;
  while (std::abs(step) > 1e-6) {
    const double density = std::exp(-score * score / 2) / std::sqrt(2 * std::numbers::pi);
    step = (share - NormalShare(score)) / density;
    score += step;
  }
  return score;
}

struct Lengths::Table {
  std::vector<LengthShare> parts;  // By rising length.
  std::vector<double> within;      // Running sums of their shares.
  std::vector<LengthShare> outline;
  double mean = 0;
  double mean_square = 0;
  int64_t longest_stated = 0;
};

Lengths::Lengths(int64_t tokens) : Lengths({{tokens, 1}}, tokens) {}

Lengths::Lengths(std::vector<LengthShare> parts) : Lengths(std::move(parts), 1) {}

Lengths::Lengths(std::vector<LengthShare> parts, int64_t longest_stated) {
  std::erase_if(parts, [](const LengthShare& part) { return part.share <= 0; });
  std::ranges::sort(parts, {}, &LengthShare::tokens);
  double total = 0;
  for (const LengthShare& part : parts) total += part.share;
  Table table = {.parts = std::move(parts), .longest_stated = longest_stated};
  double within = 0;
  for (auto& [tokens, share] : table.parts) {
    share /= total;
    table.within.push_back(within += share);
    table.mean += share * static_cast<double>(tokens);
    table.mean_square += share * static_cast<double>(tokens) * static_cast<double>(tokens);
  }
  table.outline = Outline(table.parts);
  table_ = std::make_shared<const Table>(std::move(table));
}

absl::StatusOr<Lengths> Lengths::Parse(std::string_view text) {
  if (absl::StrContains(text, '=')) {
    ASSIGN_OR_RETURN(const std::vector<Knot> knots, ParseKnots(text));
    return Lengths(MixThrough(knots), TokensAt(knots, knots.back().score));
  }
  std::vector<LengthShare> mix;
  if (absl::StrContains(text, ':')) {
    ASSIGN_OR_RETURN(mix, ParseLengths(text));
  } else {
    ASSIGN_OR_RETURN(const int64_t tokens, ParseTokenCount(text));
    mix = {{tokens, 1}};
  }
  for (const LengthShare& part : mix) {
    RETURN_IF_ERROR(CheckLength(part.tokens));
    if (part.share <= 0) return BadInput("each length of a mix needs a share above 0");
  }
  const int64_t longest = std::ranges::max(mix, {}, &LengthShare::tokens).tokens;
  return Lengths(std::move(mix), longest);
}

double Lengths::mean() const { return table_->mean; }
double Lengths::mean_square() const { return table_->mean_square; }
int64_t Lengths::longest() const { return table_->parts.back().tokens; }
int64_t Lengths::longest_stated() const { return table_->longest_stated; }
std::span<const LengthShare> Lengths::outline() const { return table_->outline; }

int64_t Lengths::Quantile(double share) const {
  const std::vector<double>& within = table_->within;
  const auto found = std::lower_bound(within.begin(), within.end() - 1, share - 1e-9);
  return table_->parts[found - within.begin()].tokens;
}

Lengths Lengths::CutTo(int64_t most) const {
  if (longest() <= most) return *this;
  std::vector<LengthShare> parts = table_->parts;
  for (LengthShare& part : parts) part.tokens = std::min(part.tokens, most);
  return {std::move(parts), std::min(longest_stated(), most)};
}

std::string Lengths::Describe() const {
  if (table_->parts.front().tokens == longest()) return FormatCount(longest());
  return fmt::format("mean {}, p50 {}, p99 {}", FormatCount(std::llround(mean())),
                     FormatCount(Quantile(0.5)), FormatCount(Quantile(0.99)));
}

}  // namespace blockfit
