#include <cstdint>
#include <optional>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "planner/plan/plan.h"
#include "planner/search/search.h"
#include "tests/planner/speed/fixtures.h"
#include "tests/support/status.h"

namespace blockfit {
namespace {

SearchRequest Priced(double rate, double ttft, double tpot) {
  SearchRequest request = {.workload = Serving("h100", 1, "p50=2k,p99=12k", "400")};
  request.workload.tp.reset();
  request.workload.traffic->rate = rate;
  request.workload.limits = {{Latency::kFirstToken, ttft, 0.99}, {Latency::kPerToken, tpot}};
  return request;
}

// Plans every way to use up to `most` GPUs.
std::optional<int64_t> FewestInTime(const Model& model, PlanRequest request, int64_t most) {
  for (int64_t gpus = 1; gpus <= most; ++gpus) {
    for (int64_t tp = 1; tp <= gpus; tp *= 2) {
      for (int64_t pp = 1; pp <= 8; ++pp) {
        if (gpus % (tp * pp) != 0) continue;
        request.gpus = gpus;
        request.tp = tp;
        request.pp = pp;
        const auto plan = Plan(model, request);
        if (plan.ok() && plan->verdict == Verdict::kFits) return gpus;
      }
    }
  }
  return std::nullopt;
}

TEST(PricedSearch, NothingSmallerMeetsTheLimits) {
  int found = 0;
  for (const char* preset : {"llama-3.1-8b", "llama-3.1-70b", "gpt-oss-120b"}) {
    const Model model = PresetModel(preset);
    for (const char* gpu : {"l4", "l40s", "a100-80gb", "h200", "mi300x"}) {
      for (SearchRequest request : {Priced(0.5, 30, 0.15), Priced(6, 5, 0.05)}) {
        request.max_gpus = 20;
        request.workload.gpu = CatalogueGpu(gpu);
        request.candidates = {{.gpu = request.workload.gpu}};
        ASSERT_OK_AND_ASSIGN(const SearchResult result, Search(model, request));
        std::optional<int64_t> gpus;
        if (!result.results.empty()) gpus = result.results.front().plan.settings.gpus;
        EXPECT_EQ(gpus, FewestInTime(model, request.workload, 20)) << preset << " on " << gpu;
        found += gpus ? 1 : 0;
      }
    }
  }
  EXPECT_GT(found, 15);
}

TEST(PricedSearch, PaysForWholeNodesAndKeepsTheSpareReplicas) {
  SearchRequest request = Priced(1, 5, 0.05);
  request.min_replicas = 3;
  request.candidates = {{.gpu = CatalogueGpu("h100"), .price = 20, .node_gpus = 8},
                        {.gpu = CatalogueGpu("h200"), .price = 4}};
  ASSERT_OK_AND_ASSIGN(const SearchResult result, Search(PresetModel("llama-3.1-8b"), request));
  EXPECT_EQ(result.results.at(0).price, 12);
  EXPECT_EQ(result.results.at(1).price, 20);
  EXPECT_EQ(result.results.at(1).plan.settings.replicas, 3);
  EXPECT_EQ(result.results.at(1).rented_gpus, 8);
}

TEST(PricedSearch, SplitsPrefillWhereItWouldHoldUpDecoding) {
  const Model model = PresetModel("llama-3.1-70b");
  SearchRequest request = Priced(20, 10, 0.022);
  request.candidates = {{.gpu = CatalogueGpu("h100"), .price = 2}};
  ASSERT_OK_AND_ASSIGN(const SearchResult result, Search(model, request));
  ASSERT_EQ(result.disaggregated.size(), 1);
  const Deployment& split = result.disaggregated.front();
  EXPECT_EQ(result.best(), &split);
  EXPECT_EQ(split.price, 2 * (split.plan.settings.gpus + split.prefill->plan.settings.gpus));
  for (const Deployment* half : {&split, split.prefill.get()}) {
    EXPECT_EQ(Plan(model, half->request)->verdict, Verdict::kFits);
    EXPECT_THAT(half->plan.launch.arguments, testing::Contains("--kv-transfer-config"));
  }
}

TEST(PricedSearch, CombinesExpertParallelismWithLossyFormats) {
  SearchRequest request = {
      .workload = {.pp = 1, .context = 32'768, .concurrency = 600, .max_batched_tokens = 1024},
      .candidates = {{.gpu = CatalogueGpu("h200")}}};
  ASSERT_OK_AND_ASSIGN(const SearchResult result, Search(PresetModel("deepseek-v3"), request));
  EXPECT_LT(result.lossy.at(0).rented_gpus, result.best()->rented_gpus);
  EXPECT_THAT(result.lossy.at(0).change,
              testing::IsSupersetOf({"--kv-dtype", "--expert-parallel"}));
}

TEST(PricedSearch, UnderSoftLimitsWhatIsTooSlowComesLast) {
  SearchRequest request = {.workload = {.context = 32'000, .concurrency = 50},
                           .candidates = {{.gpu = CatalogueGpu("l4"), .price = 0.01},
                                          {.gpu = CatalogueGpu("h200"), .price = 4}}};
  request.workload.limits = {{.seconds = 0.05}};
  EXPECT_EQ(Search(PresetModel("llama-3.1-70b"), request)->excluded.at(0).gpu.name, "l4");
  request.soft_limits = true;
  ASSERT_OK_AND_ASSIGN(const SearchResult result, Search(PresetModel("llama-3.1-70b"), request));
  EXPECT_EQ(result.results.at(0).request.gpu.name, "h200");
  EXPECT_FALSE(result.results.at(1).within_limits);
}

}  // namespace
}  // namespace blockfit
