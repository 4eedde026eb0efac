#include "tools/workshop/fit/fit.h"

#include <vector>

#include "planner/plan/plan.h"
#include "quant/base/units.h"
#include "tests/support/catalogue.h"
#include "tests/support/status.h"
#include "tools/workshop/fit/gains.h"

namespace blockfit {
namespace {

// Start-ups of an engine whose sampler takes `sampler_bytes`, with only the pool logged.
std::vector<LoggedRun> RunsWithSampler(double sampler_bytes) {
  FittedTerms truth = FittedTerms::BuiltIn();
  truth.sampler_bytes = sampler_bytes;
  std::vector<LoggedRun> runs;
  for (const char* preset : {"llama-3.1-8b", "qwen3-8b", "gemma-2-9b"}) {
    for (const int64_t sequences : {1024, 2048}) {
      LoggedRun run = {.id = preset,
                       .source = preset,
                       .model = PresetModel(preset),
                       .request = {.engine = ParseEngine("vllm@0.19").value(),
                                   .gpu = CatalogueGpu("h100"),
                                   .max_seqs = sequences}};
      const PlanResult plan = PlanWithTerms(run.model, run.request, truth).value();
      run.observed.pool = static_cast<double>(plan.ranks[0].cache_bytes) / kGiB;
      run.observed.tokens = plan.max_concurrency * static_cast<double>(plan.settings.context);
      runs.push_back(run);
    }
  }
  return runs;
}

TEST(FitTest, RecoversAPlantedTerm) {
  ASSERT_OK_AND_ASSIGN(const FittedTerms terms, FitOverheads(RunsWithSampler(23)));
  EXPECT_NEAR(terms.sampler_bytes, 23, 0.05);
}

TEST(GainsTest, AProfileCarriesAFixedOverheadToAModelsOtherRuns) {
  FittedTerms truth = FittedTerms::BuiltIn();
  truth.runtime_mib += 1024;
  std::vector<LoggedRun> runs = RunsWithSampler(truth.sampler_bytes);
  for (LoggedRun& run : runs) {
    run.observed = {.concurrency = PlanWithTerms(run.model, run.request, truth)->max_concurrency};
  }
  ASSERT_OK_AND_ASSIGN(const std::vector<Gain> gains, CalibrationGains(runs));
  ASSERT_EQ(gains.size(), 6);
  for (const Gain& gain : gains) {
    EXPECT_EQ(gain.calibrated_on->id, gain.planned->id);
    EXPECT_GT(gain.before, 0.015);
    EXPECT_NEAR(gain.after, 0, 0.001);
  }
}

TEST(FitTest, ASourceIsJudgedByTermsThatNeverSawIt) {
  std::vector<LoggedRun> runs = RunsWithSampler(23);
  for (LoggedRun& run : runs) {
    if (run.source != "gemma-2-9b") continue;
    const double pool = run.observed.pool.value_or(0);
    run.observed.pool = pool - 1;
    run.observed.tokens = run.observed.tokens.value_or(0) * (pool - 1) / pool;
  }
  ASSERT_OK_AND_ASSIGN(const Fit fit, FitAndValidate(runs));
  EXPECT_NEAR(fit.held_out.back().overhead_gib, 1, 0.02);
  EXPECT_GT(fit.terms.overhead_band, 0.1);
}

}  // namespace
}  // namespace blockfit
