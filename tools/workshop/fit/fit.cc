#include "tools/workshop/fit/fit.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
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
constexpr int kIterations = 40;
// The share of held-out runs whose miss a band covers on its bad side.
constexpr double kBandCoverage = 0.95;

// Orders of magnitude, to start from. A term that no run bears on stays here.
constexpr FittedTerms kStart = {.sorting_sampler_bytes = 32,
                                .sampler_bytes = 16,
                                .v2_sampler_bytes = 8,
                                .output_copies = 1,
                                .forward_copies = 4,
                                .activation_mib = 100,
                                .tower_copies = 4,
                                .tower_mib = 100,
                                .runtime_mib = 100,
                                .v2_runtime_mib = 100,
                                .hopper_runtime_mib = 100,
                                .collective_mib = 1000,
                                .graph_mib = 500,
                                .graph_block_mib = 10,
                                .graph_experts_mib = 500,
                                .v2_graph_scale = 1};

double GiB(int64_t bytes) { return static_cast<double>(bytes) / kGiB; }

double ChargedGiB(const PlanResult& plan) {
  int64_t bytes = 0;
  for (const BudgetLine& line : plan.ranks[0].lines)
    bytes += line.charged && line.term->modelled ? line.bytes : 0;
  return GiB(bytes);
}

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

double BadSideQuantile(std::vector<double> shortfalls) {
  if (shortfalls.empty()) return 0;
  std::ranges::sort(shortfalls);
  const double rank = std::ceil(kBandCoverage * static_cast<double>(shortfalls.size()));
  return std::max(0.0, shortfalls[static_cast<size_t>(rank) - 1]);
}

}  // namespace

absl::StatusOr<Miss> Compare(const LoggedRun& run, const FittedTerms& terms) {
  absl::StatusOr<PlanResult> plan = PlanWithTerms(run.model, run.request, terms);
  if (!plan.ok()) return WithContext(run.id, plan.status());
  Miss miss = {.run = &run, .plan = *std::move(plan)};
  const Observed& seen = run.observed;
  const RankBudget& rank = miss.plan.ranks[0];
  if (seen.concurrency) miss.concurrency = miss.plan.max_concurrency / *seen.concurrency - 1;
  if (seen.weights) miss.weights = GiB(rank.weight_bytes) / *seen.weights - 1;
  // Without the pool's size, the concurrency gives it.
  const double pool =
      seen.pool.value_or(GiB(rank.cache_bytes) / (1 + miss.concurrency.value_or(0)));
  const double budget = GiB(rank.total_bytes) * miss.plan.settings.utilization;
  miss.overhead_gib =
      budget - seen.weights.value_or(GiB(rank.weight_bytes)) - pool - ChargedGiB(miss.plan);
  return miss;
}

absl::StatusOr<FittedTerms> FitOverheads(std::span<const LoggedRun> runs) {
  FittedTerms terms = kStart;
  for (int i = 0; i < kIterations; ++i) RETURN_IF_ERROR(Improve(runs, terms));
  return terms;
}

absl::StatusOr<Fit> FitAndValidate(std::span<const LoggedRun> runs) {
  std::map<std::string, FittedTerms> without;
  std::vector<double> overhead_shortfalls;
  std::vector<double> weight_shortfalls;
  for (const LoggedRun& run : runs) {
    if (!without.contains(run.family)) {
      std::vector<LoggedRun> others;
      std::ranges::copy_if(runs, std::back_inserter(others),
                           [&run](const LoggedRun& other) { return other.family != run.family; });
      ASSIGN_OR_RETURN(without[run.family], FitOverheads(others));
    }
    ASSIGN_OR_RETURN(const Miss miss, Compare(run, without[run.family]));
    overhead_shortfalls.push_back(miss.overhead_gib / ChargedGiB(miss.plan));
    if (miss.weights) weight_shortfalls.push_back(1 / (1 + *miss.weights) - 1);
  }
  Fit fit;
  ASSIGN_OR_RETURN(fit.terms, FitOverheads(runs));
  fit.terms.overhead_band = BadSideQuantile(std::move(overhead_shortfalls));
  fit.terms.weight_band = BadSideQuantile(std::move(weight_shortfalls));
  for (const LoggedRun& run : runs) {
    FittedTerms& unseen = without[run.family];
    for (const FittedTerm& band : kBandTerms) unseen.*band.value = fit.terms.*band.value;
    ASSIGN_OR_RETURN(fit.fitted.emplace_back(), Compare(run, fit.terms));
    ASSIGN_OR_RETURN(fit.held_out.emplace_back(), Compare(run, unseen));
  }
  return fit;
}

}  // namespace blockfit
