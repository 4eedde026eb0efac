#include "planner/simulate/tallies.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace blockfit {
namespace {

constexpr double kLeastSeconds = 1e-6;
constexpr double kBinWidth = 0.01;
constexpr size_t kMostSpans = 24;

void Merge(const Timeline::Span& more, Timeline::Span& span) {
  span.pages = std::max(span.pages, more.pages);
  span.running = std::max(span.running, more.running);
  span.preemptions += more.preemptions;
}

}  // namespace

void TimeTally::Add(double seconds) {
  const auto bin =
      static_cast<size_t>(std::log(std::max(seconds / kLeastSeconds, 1.0)) / kBinWidth);
  if (bin >= bins_.size()) bins_.resize(bin + 1);
  ++bins_[bin];
  ++count_;
  sum_ += seconds;
  most_ = std::max(most_, seconds);
}

double TimeTally::Percentile(double share) const {
  int64_t within = 0;
  for (size_t bin = 0; bin < bins_.size(); ++bin) {
    within += bins_[bin];
    if (static_cast<double>(within) >= share * static_cast<double>(count_))
      return std::min(kLeastSeconds * std::exp((static_cast<double>(bin) + 0.5) * kBinWidth),
                      most_);
  }
  return most_;
}

void Timeline::Add(double from, double to, const Span& load) {
  while (to >= span_seconds_ * kMostSpans) {
    std::vector<Span> merged((spans_.size() + 1) / 2);
    for (size_t i = 0; i < spans_.size(); ++i) Merge(spans_[i], merged[i / 2]);
    spans_ = std::move(merged);
    span_seconds_ *= 2;
  }
  const auto last = static_cast<size_t>(to / span_seconds_);
  if (last >= spans_.size()) spans_.resize(last + 1);
  Span rest = load;
  for (auto i = static_cast<size_t>(from / span_seconds_); i <= last; ++i) {
    Merge(rest, spans_[i]);
    rest.preemptions = 0;
  }
}

Timeline::Span Timeline::Whole() const {
  Span whole;
  for (const Span& span : spans_) Merge(span, whole);
  return whole;
}

}  // namespace blockfit
