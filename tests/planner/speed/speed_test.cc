#include "planner/speed/speed.h"

#include <cmath>
#include <random>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "planner/plan/plan.h"
#include "tests/planner/speed/fixtures.h"
#include "tests/support/status.h"
#include "tools/workshop/fit_speed/fit.h"

namespace blockfit {
namespace {

// From NVIDIA's aiconfigurator samples, and from Scicom's llm-benchmaq.
TEST(Speed, PublishedRunsLieWithinTheBand) {
  const auto expect = [](const Speed& speed, double tpot_ms, double ttft_ms) {
    EXPECT_LE(speed.token_seconds.low, tpot_ms / 1e3);
    EXPECT_GE(speed.token_seconds.high, tpot_ms / 1e3);
    EXPECT_LE(speed.first_token_seconds.low, ttft_ms / 1e3);
    EXPECT_GE(speed.first_token_seconds.high, ttft_ms / 1e3);
  };
  expect(SpeedOf("qwen3-32b", Serving("h100", 2, "1024", "128", 32)), 29.38, 250);
  PlanRequest in_step = Serving("h100", 8, "2048", "128", 10);
  in_step.traffic->arrivals = Arrivals::kTogether;
  expect(SpeedOf("llama-3.1-70b", in_step), 13.08, 756);
  expect(SpeedOf("gpt-oss-120b", Serving("h200", 4, "922", "922", 64)), 9.48, 117);
}

TEST(Speed, NamesWhatBinds) {
  using enum SpeedBinding;
  EXPECT_EQ(SpeedOf("llama-3.1-8b", Serving("l4", 1, "500", "200")).binding, kBandwidth);
  EXPECT_EQ(SpeedOf("llama-3.1-8b", Serving("h200", 1, "8k", "20", 16)).binding, kCompute);
  EXPECT_EQ(SpeedOf("llama-3.1-8b", Serving("rtx-4090", 8, "2k", "50", 32)).binding, kLink);
  EXPECT_EQ(SpeedOf("qwen3-0.6b", Serving("b200", 1, "100", "500")).binding, kOverheads);
  PlanRequest crowd = Serving("l4", 1, "2k", "2k", 100);
  EXPECT_EQ(SpeedOf("llama-3.1-8b", crowd).binding, kCache);
  crowd.max_seqs = 2;
  EXPECT_EQ(SpeedOf("llama-3.1-8b", crowd).binding, kSequences);
}

TEST(Speed, OneUserReadsOnlyItsExpertsAndACrowdReadsThemAll) {
  // Of 61 GB, a token uses 6.1. An L40S reads 864 GB a second.
  PlanRequest request = Serving("l40s", 2, "16", "200");
  EXPECT_LT(TokenMs("qwen3-30b-a3b", request), 0.4 * 61 / 2 / 0.864);
  request.concurrency = 128;
  EXPECT_GT(TokenMs("qwen3-30b-a3b", request), 61 / 2.0 / 0.864);
}

TEST(Speed, LongContextsCostWhatTheirCachesHold) {
  const auto growth = [](const char* preset) {
    PlanRequest brief = Serving("h200", 8, "1k", "100", 8);
    brief.traffic->phase = Phase::kDecode;
    PlanRequest lengthy = brief;
    lengthy.traffic->input = Lengths(101'000);
    return TokenMs(preset, lengthy) - TokenMs(preset, brief);
  };
  // Each layer that keeps every token has one KV head on each rank: 80 layers of 512 bytes, 18 of
  // 256 beside the windows, and 12 of 1,024 beside the recurrent ones.
  EXPECT_NEAR(growth("gpt-oss-120b") / growth("llama-3.1-70b"), 18 * 256.0 / (80 * 512), 0.01);
  EXPECT_NEAR(growth("qwen3-next-80b-a3b") / growth("llama-3.1-70b"), 12 * 1024.0 / (80 * 512),
              0.03);
}

TEST(Speed, FormatsCardsAndLayoutsMoveItTheRightWay) {
  const PlanRequest plain = Serving("h100", 2, "1k", "300", 4);
  const auto with = [&plain](const auto& change) {
    PlanRequest request = plain;
    change(request);
    return TokenMs("qwen3-32b", request) / TokenMs("qwen3-32b", plain);
  };
  EXPECT_LT(with([](PlanRequest& next) { next.quant = Quant::kFp8; }), 0.75);
  EXPECT_GT(with([](PlanRequest& next) {
              next.quant = Quant::kNf4;
              next.engine.version = {0, 19, 0};
            }),
            1);
  EXPECT_GT(with([](PlanRequest& next) { next.gpu = CatalogueGpu("H100 PCIe"); }), 1.5);
  EXPECT_GT(with([](PlanRequest& next) { next.eager = true; }), 1.5);
  EXPECT_GT(with([](PlanRequest& next) { next.gpus_per_node = 1; }), 1.1);
  EXPECT_LT(with([](PlanRequest& next) { next.shared_prefix = 900; }), 1);
  // Stages take turns, so they add room and no speed.
  EXPECT_GT(with([](PlanRequest& next) { next.pp = std::exchange(next.tp, 1); }), 1.5);
}

TEST(Speed, SpeculationGainsByItsAcceptance) {
  PlanRequest request = Serving("h100", 1, "100", "500");
  const double plain = TokenMs("llama-3.1-8b", request);
  request.features.speculation = {.tokens = 3};
  request.acceptance = 0.5;
  EXPECT_NEAR(plain / TokenMs("llama-3.1-8b", request), 1 + 0.5 + 0.25 + 0.125, 0.03);
  request.features.speculation->method = Speculation::Method::kEagle;
  request.acceptance = 0;
  EXPECT_GT(TokenMs("llama-3.1-8b", request), 1.05 * plain);
}

TEST(Speed, LimitsAndOverloadDecideTheVerdict) {
  const Model model = PresetModel("llama-3.1-8b");
  PlanRequest request = Serving("h100", 1, "1k", "300");
  const Speed speed = SpeedOf("llama-3.1-8b", request);
  const auto [expected, low, high] = speed.token_seconds;
  for (const auto& [seconds, verdict] : {std::pair(low * 0.99, Verdict::kNo),
                                         {expected, Verdict::kTight},
                                         {high * 1.01, Verdict::kFits}}) {
    request.limits = {{.seconds = seconds}};
    EXPECT_EQ(Plan(model, request)->verdict, verdict);
  }
  request.limits.clear();
  request.traffic->rate = 2 * speed.most_requests_per_second;
  request.suggest = true;
  ASSERT_OK_AND_ASSIGN(const PlanResult overrun, Plan(model, request));
  EXPECT_EQ(overrun.verdict, Verdict::kNo);
  EXPECT_TRUE(std::isinf(overrun.speed->first_token_seconds.expected));
  EXPECT_THAT(overrun.suggestions.at(0).change, testing::HasSubstr("GPUs"));
  request.gpu.rates = {};
  EXPECT_THAT(Plan(model, request), FailsWith(absl::StatusCode::kFailedPrecondition, "--gpu-file"));
}

TEST(Spread, ADrawOfTheSureUsersSeldomOverflows) {
  PlanRequest request = {.gpu = CatalogueGpu("h200"), .tp = 4};
  request.lengths = ParseLengths("2.5k:50%,5k:35%,12k:14%,31k:1%").value();
  request.cache_bytes = int64_t{60} << 30;  // So that the band is the spread alone.
  ASSERT_OK_AND_ASSIGN(const PlanResult plan, Plan(PresetModel("llama-3.3-70b"), request));
  const Lengths lengths(request.lengths);
  std::mt19937 random(1);
  const auto overflows = [&](int64_t users) {
    int count = 0;
    for (int draw = 0; draw < 2000; ++draw) {
      int64_t pages = 0;
      for (int64_t i = 0; i < users; ++i)
        pages +=
            PagesPerRequest(plan.cache, lengths.Quantile(static_cast<double>(random()) / 0x1p32));
      count += pages >= plan.cache.pages ? 1 : 0;
    }
    return count / 2000.0;
  };
  EXPECT_GT(overflows(plan.users), 0.3);
  EXPECT_NEAR(overflows(plan.users_low), 0.01, 0.007);
}

TEST(Spread, ASharedPrefixIsHeldOnce) {
  PlanRequest request = {.gpu = CatalogueGpu("h100"), .context = 4096};
  const int64_t apart = Plan(PresetModel("llama-3.1-8b"), request)->users;
  request.shared_prefix = 2048;
  EXPECT_NEAR(Plan(PresetModel("llama-3.1-8b"), request)->users, 2 * apart, 2);
  request.prefix_caching = false;
  EXPECT_EQ(Plan(PresetModel("llama-3.1-8b"), request)->users, apart);
}

TEST(SpeedFit, RecoversAConstantAndLeavesOutASource) {
  SpeedConstants truth = FitSpeedConstants({});
  truth.bandwidth_share = 0.6;
  std::vector<SpeedPoint> points;
  for (const char* gpu : {"l4", "l40s", "a10g", "a100-80gb", "h100", "rtx-4090"}) {
    SpeedPoint point = {.source = "slow", .request = Serving(gpu, 1, "100", "900")};
    point.plan = Plan(PresetModel("llama-3.1-8b"), point.request).value();
    point.observed = point.Predict(truth);
    points.push_back(point);
  }
  EXPECT_NEAR(FitSpeedConstants(points).bandwidth_share, 0.6, 0.01);
  EXPECT_EQ(FitSpeedConstants(points, "slow").bandwidth_share, 0.85);
}

}  // namespace
}  // namespace blockfit
