#include "planner/workload/trace_summary.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <istream>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "planner/workload/lengths.h"
#include "planner/workload/trace.h"
#include "quant/base/status_macros.h"

namespace blockfit {
namespace {

// Counts lengths in narrow bins, each of which keeps its mean.
class LengthTally {
 public:
  void Add(int64_t tokens) {
    constexpr double kBinsInAnOctave = 24;
    const auto bin = static_cast<size_t>(kBinsInAnOctave * std::log2(static_cast<double>(tokens)));
    bins_.resize(std::max(bins_.size(), bin + 1));
    bins_[bin].first += 1;
    bins_[bin].second += static_cast<double>(tokens);
  }

  Lengths Result() const {
    std::vector<LengthShare> parts;
    for (const auto& [count, tokens] : bins_) {
      if (count > 0) parts.push_back({std::llround(tokens / count), count});
    }
    return Lengths(std::move(parts));
  }

 private:
  std::vector<std::pair<double, double>> bins_;
};

}  // namespace

double TraceSummary::RateToClearBursts(double wait) const {
  double rate = peak_rate;
  for (const Burst& burst : bursts)
    rate = std::max(rate, (burst.requests - 1) / (burst.seconds + wait));
  return rate;
}

absl::StatusOr<TraceSummary> SummarizeTrace(std::istream& input, std::string_view name) {
  constexpr double kNoTime = 1e-6;
  TraceSummary summary;
  LengthTally inputs;
  LengthTally outputs;
  double last = 0;
  auto current = summary.bursts;
  const auto add = [&](const TracedRequest& request) {
    ++summary.requests;
    inputs.Add(request.input_tokens);
    outputs.Add(request.output_tokens);
    summary.longest = std::max(summary.longest, request.input_tokens + request.output_tokens);
    for (size_t i = 0; i < current.size(); ++i) {
      auto& [seconds, requests] = current[i];
      if (std::floor(request.arrival / seconds) > std::floor(last / seconds)) requests = 0;
      summary.bursts[i].requests = std::max(summary.bursts[i].requests, ++requests);
    }
    last = request.arrival;
    return absl::OkStatus();
  };
  ASSIGN_OR_RETURN(summary.facts, ReadTrace(input, name, add));
  summary.input = inputs.Result();
  summary.output = outputs.Result();
  summary.mean_rate = last > kNoTime ? static_cast<double>(summary.requests - 1) / last : 0;
  const TraceSummary::Burst& minute = summary.bursts.back();
  summary.peak_rate = std::max(minute.requests / minute.seconds, summary.mean_rate);
  return summary;
}

}  // namespace blockfit
