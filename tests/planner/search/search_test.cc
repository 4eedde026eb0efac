#include "planner/search/search.h"

#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "planner/footprint/footprint.h"
#include "planner/hardware/catalogue.h"
#include "planner/hardware/gpu.h"
#include "planner/model/model.h"
#include "planner/plan/layouts.h"
#include "planner/plan/plan.h"
#include "planner/plan/request.h"
#include "planner/plan/result.h"
#include "tests/support/catalogue.h"
#include "tests/support/status.h"

namespace blockfit {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

SearchRequest On(const std::vector<std::string>& gpus, int64_t context, int64_t concurrency) {
  SearchRequest request{.workload = {.context = context, .concurrency = concurrency}};
  for (const std::string& name : gpus) request.candidates.push_back({.gpu = CatalogueGpu(name)});
  return request;
}

// Plans every way to use up to `most` GPUs.
std::optional<int64_t> FewestByPlanning(const Model& model, PlanRequest request, const Gpu& gpu,
                                        int64_t most) {
  request.gpu = gpu;
  for (int64_t gpus = 1; gpus <= most; ++gpus) {
    for (int64_t tp = 1; tp <= gpus; ++tp) {
      for (int64_t pp = 1; tp * pp <= gpus; ++pp) {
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

void ExpectAllFit(const Model& model, const SearchResult& result) {
  for (const auto* list :
       {&result.results, &result.unpipelined, &result.expert_parallel, &result.lossy}) {
    for (const Deployment& listed : *list)
      EXPECT_EQ(Plan(model, listed.request).value().verdict, Verdict::kFits);
  }
}

TEST(ParallelLayouts, AreThoseThatTheModelAndTheBoundsAllow) {
  const auto layouts = [](const PlanRequest& request, int64_t widest, int64_t most_gpus) {
    std::string text;
    for (const auto [tp, pp] : ParallelLayouts(PresetModel("gpt2"), request, widest, most_gpus)) {
      text += std::to_string(tp) + "x" + std::to_string(pp) + " ";
    }
    return text;
  };
  // GPT-2 has 12 heads and 12 blocks.
  EXPECT_EQ(layouts({}, 2, 4), "1x1 1x2 1x3 1x4 2x1 2x2 ");
  EXPECT_THAT(layouts({}, 1, 100), testing::EndsWith("1x11 1x12 "));
  EXPECT_EQ(layouts({.pp = 3}, 2, 1), "1x3 2x3 ");
  EXPECT_EQ(layouts({.tp = 4}, 2, 8), "4x1 4x2 ");
}

TEST(Search, EveryResultFitsAndNothingSmallerDoes) {
  std::mt19937 random(1);
  int found = 0;
  for (const auto* name : {"llama-3.1-8b", "llama-3.1-70b", "gemma-2-27b", "gpt-oss-120b",
                           "qwen3-next-80b-a3b", "deepseek-v3"}) {
    const Model model = PresetModel(name);
    for (const EngineKind engine : {EngineKind::kVllm, EngineKind::kSglang}) {
      SearchRequest request =
          On({}, int64_t{1024} << (random() % 4), int64_t{1} << (random() % 12));
      request.workload.engine.kind = engine;
      request.max_gpus = 24;
      if (random() % 3 == 0) request.workload.lengths = {{256, 0.9}, {1024, 0.1}};
      for (const Gpu& gpu : GpuCatalogue::BuiltIn().All()) {
        if (random() % 3 == 0) request.candidates.push_back({.gpu = gpu});
      }
      ASSERT_OK_AND_ASSIGN(const SearchResult result, Search(model, request));
      SCOPED_TRACE(testing::Message() << name << " on " << EngineKindName(engine));
      EXPECT_EQ(result.results.size() + result.excluded.size(), request.candidates.size());
      for (const Deployment& best : result.results) {
        EXPECT_EQ(FewestByPlanning(model, request.workload, best.request.gpu, 24),
                  best.plan.settings.gpus)
            << best.request.gpu.name;
        ++found;
      }
      for (const ExcludedGpu& excluded : result.excluded) {
        EXPECT_EQ(FewestByPlanning(model, request.workload, excluded.gpu, 24), std::nullopt)
            << excluded.gpu.name;
      }
      ExpectAllFit(model, result);
    }
  }
  EXPECT_GT(found, 80);
}

TEST(Search, RanksByGpusOrByPrice) {
  const Model model = PresetModel("llama-3.1-70b");
  SearchRequest request = On({"l40s", "h100", "b200"}, 8192, 4);
  const auto ranking = [&] {
    std::vector<std::string> names;
    const SearchResult result = Search(model, request).value();
    names.reserve(result.results.size());
    for (const Deployment& best : result.results) names.push_back(best.request.gpu.name);
    return names;
  };
  EXPECT_THAT(ranking(), ElementsAre("b200", "h100-80gb", "l40s"));
  request.candidates[0].price = 0.5;
  request.candidates[1].price = 3;
  EXPECT_THAT(ranking(), ElementsAre("l40s", "h100-80gb", "b200"));
}

TEST(Search, ListsLossyOptionsApartAndOnlyIfTheySaveGpus) {
  ASSERT_OK_AND_ASSIGN(const SearchResult result,
                       Search(PresetModel("llama-3.1-70b"), On({"h100"}, 32768, 50)));
  ASSERT_EQ(result.results.size(), 1);
  const Deployment& best = result.results.front();
  EXPECT_EQ(best.plan.settings.quant, "none");
  EXPECT_EQ(best.plan.settings.kv_dtype, KvDtype::kAuto);
  ASSERT_FALSE(result.lossy.empty());
  for (const Deployment& lossy : result.lossy) {
    EXPECT_LT(lossy.plan.settings.gpus, best.plan.settings.gpus);
    EXPECT_TRUE(lossy.request.quant != Quant::kAuto || lossy.request.kv_dtype != KvDtype::kAuto);
  }
  EXPECT_THAT(Search(PresetModel("llama-3.2-1b"), On({"h100"}, 1024, 1))->lossy, IsEmpty());
}

TEST(Search, UsesReplicasPastTheSequenceLimit) {
  SearchRequest request = On({"h100"}, 1024, 100);
  request.workload.max_seqs = 32;
  ASSERT_OK_AND_ASSIGN(const SearchResult result, Search(PresetModel("llama-3.1-8b"), request));
  EXPECT_EQ(result.results.at(0).plan.settings.replicas, 4);
}

TEST(Search, KeepsToTheParallelismThatIsAskedFor) {
  const Model model = PresetModel("llama-3.1-70b");
  SearchRequest request = On({"l4"}, 8192, 8);
  request.workload.gpus_per_node = 2;
  EXPECT_LE(Search(model, request)->results.at(0).plan.settings.tp, 2);
  request.workload.gpus_per_node.reset();
  request.workload.concurrency = 40;
  ASSERT_OK_AND_ASSIGN(const SearchResult open, Search(model, request));
  request.workload.pp = 1;
  ASSERT_OK_AND_ASSIGN(const SearchResult flat, Search(model, request));
  EXPECT_EQ(flat.results.at(0).plan.settings.pp, 1);
  EXPECT_EQ(open.unpipelined.at(0).plan.settings.gpus, flat.results.at(0).plan.settings.gpus);
}

TEST(Search, SaysWhyAGpuIsLeftOut) {
  SearchRequest request = On({"l4", "b200"}, 8192, 1);
  request.max_gpus = 4;
  ASSERT_OK_AND_ASSIGN(const SearchResult result, Search(PresetModel("llama-3.1-70b"), request));
  EXPECT_THAT(result.excluded.at(0).reason, HasSubstr("within 4 GPUs"));
  EXPECT_THAT(Search(PresetModel("gemma-2-9b"), On({"l4", "b200"}, 100'000, 1)),
              IsBadInput("maximum"));
}

}  // namespace
}  // namespace blockfit
