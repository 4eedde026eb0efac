// Finds the planner's fitted terms, by planning each run with candidates for them.

#ifndef BLOCKFIT_TOOLS_WORKSHOP_FIT_FIT_H_
#define BLOCKFIT_TOOLS_WORKSHOP_FIT_FIT_H_

#include <cmath>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "planner/plan/fitted_terms.h"
#include "planner/plan/result.h"
#include "tools/workshop/fit/runs.h"

namespace blockfit {

// Minimizes the misses in GiB: of each overhead where a log itemises them, else of their sum. Large
// misses count only linearly, so that one odd start-up does not bend the rest. The bands are 0.
absl::StatusOr<FittedTerms> FitOverheads(std::span<const LoggedRun> runs);

// How far a plan is from its run.
struct Miss {
  const LoggedRun* run = nullptr;
  PlanResult plan;
  // Predicted over logged, less 1. Unset where the log lacks the figure.
  std::optional<double> concurrency;
  std::optional<double> weights;
  // The GiB by which the real overheads exceed the modelled ones.
  double overhead_gib = 0;
  double band = 0;  // As a share of the pool.

  // The band that would just reach the logged capacity.
  double needed_band() const { return std::abs(1 / (1 + concurrency.value_or(0)) - 1); }
};

absl::StatusOr<Miss> Compare(const LoggedRun& run, const FittedTerms& terms);

struct Fit {
  FittedTerms terms;  // From all runs. The bands are from `held_out`.
  std::vector<Miss> fitted;
  // Each run under terms that were fitted without its source, and the final bands.
  std::vector<Miss> held_out;
};

absl::StatusOr<Fit> FitAndValidate(std::span<const LoggedRun> runs);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_WORKSHOP_FIT_FIT_H_
