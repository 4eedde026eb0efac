#include "planner/simulate/simulate.h"

#include <random>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "planner/plan/plan.h"
#include "tests/planner/speed/fixtures.h"
#include "tests/support/status.h"

namespace blockfit {
namespace {

struct Replayed {
  Speed closed_form;
  Simulation run;
};

Replayed ReplayOf(std::string_view preset, const PlanRequest& request, int64_t requests) {
  const PlanResult plan = Plan(PresetModel(preset), request).value();
  const RequestSource source = DrawRequests(*request.traffic, plan.settings.context, requests, 1);
  return {*plan.speed, Simulate(plan, request, source).value()};
}

TEST(Simulate, AgreesWithTheClosedFormOnSteadyLoad) {
  const auto expect = [](std::string_view preset, PlanRequest request) {
    SCOPED_TRACE(testing::Message() << preset << ", " << request.concurrency << " users");
    request.limits = {{Latency::kFirstToken, 1, 0.99}, {Latency::kPerToken, 1, 0.99}};
    const auto [speed, run] = ReplayOf(preset, request, 1500);
    EXPECT_NEAR(run.first_token.Percentile(0.99) / speed.limits[0].seconds.expected, 1, 0.4);
    EXPECT_NEAR(run.per_token.Percentile(0.99) / speed.limits[1].seconds.expected, 1, 0.3);
    EXPECT_NEAR(run.per_token.mean() / speed.token_seconds.expected, 1, 0.1);
    EXPECT_NEAR(static_cast<double>(run.output_tokens) / run.seconds /
                    speed.output_tokens_per_second.expected,
                1, 0.1);
    EXPECT_NEAR(run.first_token.mean() / speed.first_token_seconds.expected, 1, 0.3);
  };
  expect("llama-3.1-8b", Serving("h100", 1, "500", "200"));
  expect("llama-3.1-70b", Serving("h100", 4, "p50=2k,p99=6k", "p50=200,p99=500", 32));
  PlanRequest open = Serving("h100", 1, "p50=1k,p99=4k", "200");
  open.traffic->rate = 5;
  expect("llama-3.1-8b", open);
  expect("gpt-oss-20b", open);
  open.engine.kind = EngineKind::kSglang;
  open.gpus = 2;
  expect("llama-3.1-8b", open);
}

TEST(Simulate, EveryRequestEndsAndThePoolIsNeverPassed) {
  std::mt19937 random(1);
  int64_t preemptions = 0;
  for (const char* preset : {"llama-3.2-1b", "gpt-oss-20b", "qwen3-next-80b-a3b", "gemma-2-9b"}) {
    for (int round = 0; round < 6; ++round) {
      PlanRequest request =
          Serving("h200", 2, "p50=300,p99=2k", "p50=150,p99=900", 1 + random() % 60);
      request.cache_bytes = int64_t{1} << 30;
      request.max_seqs = 32;
      request.max_batched_tokens = 64 << (random() % 6);
      request.pp = 1 + random() % 2;
      request.shared_prefix = random() % 300;
      request.features.schedules_ahead = random() % 2 == 0;
      if (random() % 2 == 0) request.features.speculation = {.tokens = 2};
      if (random() % 2 == 0) request.traffic->rate = 1 + random() % 200;
      const Simulation run = ReplayOf(preset, request, 80).run;
      EXPECT_EQ(run.requests, 80);
      EXPECT_LE(run.timeline.Whole().pages, run.pages);
      EXPECT_LE(run.timeline.Whole().running, 32);
      preemptions += run.timeline.Whole().preemptions;
    }
  }
  EXPECT_GT(preemptions, 0);
}

TEST(Simulate, APrefixOutlivesItsRequestUntilItIsEvicted) {
  PlanRequest request = Serving("h100", 1, "4000", "10");
  request.cache_bytes = int64_t{256} << 20;  // 8,192 tokens.
  ASSERT_OK_AND_ASSIGN(const PlanResult plan, Plan(PresetModel("llama-3.2-1b"), request));
  const auto cached_after = [&](int others) {
    const auto source = [others](absl::FunctionRef<absl::Status(TracedRequest)> visit) {
      RETURN_IF_ERROR(visit({0, 1100, 10, {1, 2}, 512}));
      for (int i = 0; i < others; ++i) RETURN_IF_ERROR(visit({0, 4000, 10}));
      return visit({0, 2000, 10, {1, 2, 3}, 512});
    };
    return Simulate(plan, request, source)->cached_tokens;
  };
  EXPECT_EQ(cached_after(1), 1024);
  EXPECT_EQ(cached_after(3), 0);
}

}  // namespace
}  // namespace blockfit
