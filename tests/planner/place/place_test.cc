#include "planner/place/place.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <numeric>
#include <random>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/status/status.h"
#include "fmt/format.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "planner/hardware/gpu.h"
#include "planner/model/model.h"
#include "planner/plan/plan.h"
#include "planner/plan/request.h"
#include "planner/plan/result.h"
#include "quant/base/units.h"
#include "tests/planner/place/brute_force.h"
#include "tests/support/catalogue.h"
#include "tests/support/status.h"

namespace blockfit {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Equal blocks; sliding and full; recurrent and full; dense and sparse.
constexpr auto kFamilies = std::to_array<std::string_view>({
    R"("model_type": "llama", "num_key_value_heads": 8)",
    R"("model_type": "gemma2", "num_key_value_heads": 8, "head_dim": 128, "sliding_window": 1024)",
    R"("model_type": "qwen3_next", "num_key_value_heads": 2, "head_dim": 256, "full_attention_interval": 3,
       "num_experts": 32, "moe_intermediate_size": 512, "shared_expert_intermediate_size": 512)",
    R"("model_type": "deepseek_v3", "num_key_value_heads": 32, "first_k_dense_replace": 2,
       "n_routed_experts": 32, "moe_intermediate_size": 1024, "q_lora_rank": 1536, "kv_lora_rank": 512)",
});

struct Case {
  Model model;
  int64_t blocks = 0;
  PlaceRequest request;
};

Case RandomCase(uint32_t seed, uint32_t most_gpus) {
  std::mt19937 random(seed);
  const auto blocks = static_cast<int64_t>(5 + (random() % 5));
  const std::string config = fmt::format(
      R"({{{}, "num_hidden_layers": {}, "hidden_size": 4096, "intermediate_size": 14336,
          "num_attention_heads": 32, "vocab_size": 128256, "max_position_embeddings": 32768}})",
      kFamilies[seed % kFamilies.size()], blocks);
  Case made{.model = Model::FromConfig(config).value(), .blocks = blocks};
  made.request.workload = {.engine = {random() % 3 == 0 ? EngineKind::kSglang : EngineKind::kVllm},
                           .context = int64_t{2048} << (random() % 5)};
  constexpr auto kSizes = std::to_array<int64_t>({6, 8, 12, 24, 80});
  made.request.gpus.resize(2 + (random() % (most_gpus - 1)));
  for (Gpu& gpu : made.request.gpus) gpu.memory_bytes = kSizes[random() % kSizes.size()] * kGiB;
  return made;
}

// The same, with settings under which the roomiest split often does not fit: users at the edge of
// the band, a fixed cache, a mix of lengths, or a utilization that leaves little for start-up.
Case HardCase(uint32_t seed, uint32_t most_gpus) {
  Case made = RandomCase(seed, most_gpus);
  std::mt19937 random(~seed);
  PlanRequest& workload = made.request.workload;
  workload.context = int64_t{512} << (random() % 5);
  if (random() % 3 == 0) workload.utilization = 0.8 + 0.01 * static_cast<double>(random() % 19);
  if (random() % 4 == 0) workload.lengths = {{256, 0.7}, {*workload.context, 0.3}};
  if (random() % 4 == 0 && workload.engine.kind == EngineKind::kVllm) {
    workload.cache_bytes = static_cast<int64_t>(1 + (random() % 4)) * kGiB;
  }
  const int64_t sure = Place(made.model, made.request).value().plan.users_low;
  workload.concurrency = std::max<int64_t>(1, sure + static_cast<int64_t>(random() % 3));
  return made;
}

// What Place promises to make the most of.
auto Merit(const PlanResult& plan) {
  return std::tuple(plan.verdict == Verdict::kFits, plan.users, plan.max_concurrency);
}

// Every split of the orders that the request allows, planned in full.
std::vector<PlanResult> AllPlans(const Case& given) {
  PlanRequest request = given.request.workload;
  std::vector<Gpu>& order = request.stage_gpus = given.request.gpus;
  if (given.request.reorder) std::ranges::sort(order, {}, &Gpu::memory_bytes);
  std::vector<PlanResult> plans;
  do {
    for (const std::vector<int64_t>& split : AllSplits(given.blocks, order.size())) {
      request.partition = split;
      plans.push_back(Plan(given.model, request).value());
    }
  } while (given.request.reorder &&
           std::ranges::next_permutation(order, {}, &Gpu::memory_bytes).found);
  return plans;
}

// No split with as good a verdict has more users or more room, and none fits unless this does.
void ExpectBestOf(const std::vector<PlanResult>& plans, const PlanResult& chosen) {
  for (const PlanResult& plan : plans) {
    if (plan.verdict == Verdict::kFits) {
      ASSERT_EQ(chosen.verdict, Verdict::kFits);
    }
    if (plan.verdict <= chosen.verdict && !plan.settings.mixed_lengths) {
      ASSERT_GE(Merit(chosen), Merit(plan));
    }
  }
}

TEST(Place, EqualsBruteForce) {
  int improved = 0;
  for (uint32_t seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    const Case given = RandomCase(seed, 5);
    ASSERT_OK_AND_ASSIGN(const PlaceResult placed, Place(given.model, given.request));
    ExpectBestOf(AllPlans(given), placed.plan);
    improved += placed.plan.max_concurrency > placed.even_max_concurrency ? 1 : 0;
  }
  EXPECT_GT(improved, 60);
}

TEST(Place, FindsEverySplitThatPlanAccepts) {
  // For each engine, the cases that only a split other than the roomiest fits.
  std::map<EngineKind, int> rescued;
  for (uint32_t seed = 0; seed < 600; ++seed) {
    SCOPED_TRACE(seed);
    const Case given = HardCase(seed, 4);
    ASSERT_OK_AND_ASSIGN(const PlaceResult placed, Place(given.model, given.request));
    const std::vector<PlanResult> plans = AllPlans(given);
    ExpectBestOf(plans, placed.plan);
    const PlanResult roomiest = std::ranges::max(plans, {}, &PlanResult::max_concurrency);
    if (placed.plan.verdict == Verdict::kFits &&
        placed.plan.max_concurrency < roomiest.max_concurrency) {
      ++rescued[given.request.workload.engine.kind];
    }
  }
  EXPECT_GT(rescued[EngineKind::kVllm], 0);
  EXPECT_GT(rescued[EngineKind::kSglang], 0);
}

TEST(Place, ReorderingEqualsBruteForce) {
  for (uint32_t seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    Case given = seed < 40 ? RandomCase(seed, 4) : HardCase(seed, 4);
    given.request.reorder = true;
    ASSERT_OK_AND_ASSIGN(const PlaceResult placed, Place(given.model, given.request));
    ExpectBestOf(AllPlans(given), placed.plan);

    std::vector<int64_t> positions(given.request.gpus.size());
    std::iota(positions.begin(), positions.end(), 0);
    ASSERT_TRUE(std::ranges::is_permutation(placed.devices, positions));
    for (size_t stage = 0; stage < positions.size(); ++stage) {
      EXPECT_EQ(placed.request.stage_gpus[stage],
                given.request.gpus[static_cast<size_t>(placed.devices[stage])]);
    }
  }
}

// Short requests make the engine's limit on sequences bind, which depends on the first card.
TEST(Place, ReorderingNeverLosesUsers) {
  constexpr std::array kCards = {"h100", "l40s", "l4", "a100-80gb", "h200", "rtx-4090"};
  constexpr std::array kPresets = {"llama-3.1-8b", "qwen3-0.6b", "qwen3-32b", "gpt-oss-20b"};
  std::mt19937 random(1);
  int gains = 0;
  for (size_t trial = 0; trial < 200; ++trial) {
    SCOPED_TRACE(trial);
    const Model model = PresetModel(kPresets[trial % kPresets.size()]);
    PlaceRequest request{
        .workload = {.engine = {random() % 3 == 0 ? EngineKind::kSglang : EngineKind::kVllm},
                     .context = int64_t{512} << (random() % 5),
                     .concurrency = int64_t{1} << (random() % 10)}};
    request.gpus.resize(2 + (random() % 3));
    for (Gpu& gpu : request.gpus) gpu = CatalogueGpu(kCards[random() % kCards.size()]);
    ASSERT_OK_AND_ASSIGN(const PlaceResult given, Place(model, request));
    request.reorder = true;
    ASSERT_OK_AND_ASSIGN(const PlaceResult chosen, Place(model, request));
    EXPECT_LE(chosen.plan.verdict, given.plan.verdict);
    if (chosen.plan.verdict == given.plan.verdict) {
      EXPECT_GE(chosen.plan.users, given.plan.users);
    }
    gains += chosen.plan.users > given.plan.users ? 1 : 0;
  }
  EXPECT_GT(gains, 20);
}

TEST(Place, GivesTheEnginesPartitionSetting) {
  PlaceRequest request{.workload = {.context = 8192},
                       .gpus = {CatalogueGpu("rtx-4090"), CatalogueGpu("rtx-4080")}};
  ASSERT_OK_AND_ASSIGN(PlaceResult placed, Place(PresetModel("llama-3.1-8b"), request));
  const std::vector<int64_t> split = placed.request.partition;
  EXPECT_GT(split[0], split[1]);
  EXPECT_THAT(ShellLine(placed.plan.launch),
              HasSubstr(fmt::format("VLLM_PP_LAYER_PARTITION={},{} ", split[0], split[1])));

  request.workload.engine.kind = EngineKind::kSglang;
  ASSERT_OK_AND_ASSIGN(placed, Place(PresetModel("llama-3.1-8b"), request));
  EXPECT_THAT(ShellLine(placed.plan.launch), HasSubstr("SGLANG_PP_LAYER_PARTITION="));
}

TEST(Place, AStageHasTheMemoryOfItsSmallestGpu) {
  const Gpu large = CatalogueGpu("l40s");
  const Gpu small = CatalogueGpu("l4");
  ASSERT_OK_AND_ASSIGN(const PlaceResult placed,
                       Place(PresetModel("qwen3-32b"),
                             {.workload = {.tp = 2}, .gpus = {large, small, large, large}}));
  EXPECT_THAT(placed.request.stage_gpus, ElementsAre(small, large));
  EXPECT_THAT(placed.devices, ElementsAre(0, 1, 2, 3));
}

TEST(Place, AStageRunsOnlyWhatItsOldestGpuCan) {
  PlaceRequest request{.workload = {.tp = 2},
                       .gpus = {CatalogueGpu("rtx-3060-12gb"), CatalogueGpu("t4")}};
  ASSERT_OK_AND_ASSIGN(const PlaceResult placed, Place(PresetModel("llama-3.2-1b"), request));
  EXPECT_EQ(placed.plan.settings.dtype, Dtype::kFloat16);
  request.gpus.back() = CatalogueGpu("mi300x");
  EXPECT_THAT(Place(PresetModel("llama-3.2-1b"), request), IsBadInput("NVIDIA and AMD"));
}

TEST(Place, RefusesWhatItCannotDo) {
  const Model model = PresetModel("llama-3.2-1b");
  const Gpu gpu = CatalogueGpu("l4");
  EXPECT_THAT(Place(model, {}), IsBadInput("no GPUs"));
  EXPECT_THAT(Place(model, {.gpus = std::vector(17, gpu)}), IsBadInput("16 blocks"));
  EXPECT_THAT(Place(model, {.workload = {.tp = 2}, .gpus = {gpu, gpu, gpu}}),
              IsBadInput("stages of 2"));
  PlaceRequest all_unlike{.reorder = true};
  for (int64_t size = 8; size < 24; ++size)
    all_unlike.gpus.push_back({.memory_bytes = size * kGiB});
  EXPECT_THAT(Place(model, all_unlike), FailsWith(absl::StatusCode::kOutOfRange, "limit"));
}

}  // namespace
}  // namespace blockfit
