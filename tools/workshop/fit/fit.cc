#include "tools/workshop/fit/fit.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <string>
#include <utility>

#include "planner/plan/plan.h"
#include "quant/base/errors.h"
#include "quant/base/status_macros.h"
#include "quant/base/units.h"

namespace blockfit {
namespace {

constexpr size_t kTerms = kOverheadTerms.size();
// Logs round to 0.01 GiB and repeat to about this.
constexpr double kNoiseGiB = 0.04;
constexpr int kIterations = 24;
// The share of left-out runs whose miss, either way, the band covers. Each source counts alike.
constexpr double kBandCoverage = 0.9;

// Orders of magnitude, to start from. A term that no run bears on stays here.
constexpr FittedTerms kStart = {.sorting_sampler_bytes = 32,
                                .sampler_bytes = 16,
                                .v2_sampler_bytes = 8,
                                .output_copies = 1,
                                .forward_copies = 4,
                                .workspace_share = 1,
                                .activation_mib = 100,
                                .tower_copies = 4,
                                .tower_mib = 100,
                                .runtime_mib = 100,
                                .v2_runtime_mib = 100,
                                .hopper_runtime_mib = 100,
                                .collective_mib = 1000,
                                .rccl_mib = 1000,
                                .graph_mib = 500,
                                .graph_block_mib = 10,
                                .graph_experts_mib = 500,
                                .v2_graph_scale = 1,
                                .sglang_graph_scale = 1};

double GiB(int64_t bytes) { return static_cast<double>(bytes) / kGiB; }

absl::StatusOr<std::vector<double>> Residuals(std::span<const LoggedRun> runs,
                                              const FittedTerms& terms) {
  std::vector<double> residuals;
  for (const LoggedRun& run : runs) {
    ASSIGN_OR_RETURN(const Miss miss, Compare(run, terms));
    const Observed& seen = run.observed;
    const RankBudget& rank = miss.plan.ranks[0];
    if (seen.activation && seen.runtime) {
      residuals.push_back(*seen.activation - GiB(rank.activation_bytes));
      residuals.push_back(*seen.runtime - GiB(rank.runtime_bytes));
    } else {
      residuals.push_back(miss.overhead_gib);
    }
    if (seen.graphs) residuals.push_back(*seen.graphs - GiB(rank.graph_bytes));
  }
  return residuals;
}

// Each row is a linear equation with its right-hand side last. The matrix is positive definite.
using Equations = std::array<std::array<double, kTerms + 1>, kTerms>;

void Eliminate(Equations& rows) {
  for (size_t pivot = 0; pivot < kTerms; ++pivot) {
    for (size_t row = 0; row < kTerms; ++row) {
      if (row == pivot) continue;
      const double factor = rows[row][pivot] / rows[pivot][pivot];
      for (size_t column = 0; column <= kTerms; ++column)
        rows[row][column] -= factor * rows[pivot][column];
    }
  }
}

// One damped Gauss-Newton step on Huber's loss, in units of each term's starting value.
absl::Status Improve(std::span<const LoggedRun> runs, FittedTerms& terms) {
  constexpr double kProbe = 0.01;
  constexpr double kDamping = 1e-3;
  constexpr double kStepShare = 0.5;
  ASSIGN_OR_RETURN(const std::vector<double> residuals, Residuals(runs, terms));
  std::array<std::vector<double>, kTerms> slopes;
  for (size_t i = 0; i < kTerms; ++i) {
    FittedTerms probe = terms;
    probe.*kOverheadTerms[i].value += kProbe * kStart.*kOverheadTerms[i].value;
    ASSIGN_OR_RETURN(slopes[i], Residuals(runs, probe));
    for (size_t r = 0; r < residuals.size(); ++r)
      slopes[i][r] = (residuals[r] - slopes[i][r]) / kProbe;
  }
  Equations rows = {};
  for (size_t i = 0; i < kTerms; ++i) {
    rows[i][i] = kDamping;
    for (size_t r = 0; r < residuals.size(); ++r) {
      const double weighted =
          slopes[i][r] * kNoiseGiB / std::max(std::abs(residuals[r]), kNoiseGiB);
      for (size_t j = 0; j < kTerms; ++j) rows[i][j] += weighted * slopes[j][r];
      rows[i][kTerms] += weighted * residuals[r];
    }
  }
  Eliminate(rows);
  for (size_t i = 0; i < kTerms; ++i) {
    double& value = terms.*kOverheadTerms[i].value;
    // No term is negative: each is memory that something takes.
    value = std::max(
        0.0, value + kStepShare * rows[i][kTerms] / rows[i][i] * kStart.*kOverheadTerms[i].value);
  }
  return absl::OkStatus();
}

// The least value that `kBandCoverage` of them do not pass.
double CoveringValue(const std::map<std::string, std::vector<double>>& sources) {
  std::vector<std::pair<double, double>> weighted;
  for (const auto& [source, values] : sources) {
    for (const double value : values)
      weighted.emplace_back(value, 1 / static_cast<double>(values.size() * sources.size()));
  }
  std::ranges::sort(weighted);
  double covered = 0;
  for (const auto& [value, weight] : weighted) {
    covered += weight;
    if (covered >= kBandCoverage) return value;
  }
  return 0;
}

// The least `overhead_band` whose band reaches the run's logged capacity.
absl::StatusOr<double> NeededOverheadBand(const LoggedRun& run, FittedTerms terms) {
  ASSIGN_OR_RETURN(const Miss without, Compare(run, terms));
  terms.overhead_band = 1;
  ASSIGN_OR_RETURN(const Miss with, Compare(run, terms));
  return std::max(without.needed_band() - without.band, 0.0) / (with.band - without.band);
}

}  // namespace

absl::StatusOr<Miss> Compare(const LoggedRun& run, const FittedTerms& terms) {
  absl::StatusOr<PlanResult> planned = PlanWithTerms(run.model, run.request, terms);
  if (!planned.ok()) return WithContext(run.id, planned.status());
  Miss miss = {.run = &run, .plan = *std::move(planned)};
  const PlanResult& plan = miss.plan;
  const Observed& seen = run.observed;
  const RankBudget& rank = plan.ranks[0];
  // The logged concurrency has two decimals, so tokens serve where they say the same.
  const double by_tokens = seen.tokens.value_or(0) / static_cast<double>(plan.settings.context);
  if (seen.concurrency && (!seen.tokens || std::abs(by_tokens - *seen.concurrency) > 0.0051)) {
    miss.concurrency = plan.max_concurrency / *seen.concurrency - 1;
  } else if (seen.tokens) {
    miss.concurrency = plan.max_concurrency / by_tokens - 1;
  }
  if (seen.weights) miss.weights = GiB(rank.weight_bytes) / *seen.weights - 1;
  const RankBudget& tightest = plan.ranks[static_cast<size_t>(plan.tightest_rank)];
  miss.band = GiB(tightest.band_bytes) / GiB(std::max<int64_t>(tightest.cache_bytes, 1));

  // Without the pool's size, the concurrency gives it. A run with neither says nothing of
  // overheads.
  if (rank.cache_bytes == 0 || (!seen.pool && !miss.concurrency)) return miss;
  const double pool =
      seen.pool.value_or(GiB(rank.cache_bytes) / (1 + miss.concurrency.value_or(0)));
  const double weights = GiB(rank.weight_bytes);
  miss.overhead_gib = GiB(rank.cache_bytes) - pool + weights - seen.weights.value_or(weights);
  return miss;
}

absl::StatusOr<FittedTerms> FitOverheads(std::span<const LoggedRun> runs) {
  FittedTerms terms = kStart;
  for (int i = 0; i < kIterations; ++i) RETURN_IF_ERROR(Improve(runs, terms));
  return terms;
}

absl::StatusOr<Fit> FitAndValidate(std::span<const LoggedRun> runs) {
  Fit fit;
  ASSIGN_OR_RETURN(fit.terms, FitOverheads(runs));
  std::map<std::string, FittedTerms> without;
  std::vector<double> weight_misses;
  for (const LoggedRun& run : runs) {
    ASSIGN_OR_RETURN(const Miss miss, Compare(run, fit.terms));
    if (miss.weights) weight_misses.push_back(std::abs(*miss.weights));
    if (without.contains(run.source)) continue;
    std::vector<LoggedRun> others;
    std::ranges::copy_if(runs, std::back_inserter(others),
                         [&run](const LoggedRun& other) { return other.source != run.source; });
    ASSIGN_OR_RETURN(without[run.source], FitOverheads(others));
  }
  fit.terms.weight_band = std::reduce(weight_misses.begin(), weight_misses.end()) /
                          std::max(static_cast<double>(weight_misses.size()), 1.0);
  std::map<std::string, std::vector<double>> needed;
  for (const LoggedRun& run : runs) {
    without[run.source].weight_band = fit.terms.weight_band;
    if (!run.observed.tokens && !run.observed.concurrency) continue;
    ASSIGN_OR_RETURN(needed[run.source].emplace_back(),
                     NeededOverheadBand(run, without[run.source]));
  }
  fit.terms.overhead_band = CoveringValue(needed);
  for (const LoggedRun& run : runs) {
    without[run.source].overhead_band = fit.terms.overhead_band;
    ASSIGN_OR_RETURN(fit.fitted.emplace_back(), Compare(run, fit.terms));
    ASSIGN_OR_RETURN(fit.held_out.emplace_back(), Compare(run, without[run.source]));
  }
  return fit;
}

}  // namespace blockfit
