#include "planner/place/place.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <random>
#include <string>
#include <string_view>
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

// Plans every split in full.
double BestByPlanning(const Case& given, const std::vector<Gpu>& order) {
  PlanRequest request = given.request.workload;
  request.stage_gpus = order;
  double best = 0;
  for (const std::vector<int64_t>& split : AllSplits(given.blocks, order.size())) {
    request.partition = split;
    best = std::max(best, Plan(given.model, request).value().max_concurrency);
  }
  return best;
}

TEST(Place, EqualsBruteForce) {
  int improved = 0;
  for (uint32_t seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    const Case given = RandomCase(seed, 5);
    ASSERT_OK_AND_ASSIGN(const PlaceResult placed, Place(given.model, given.request));
    EXPECT_EQ(placed.plan.max_concurrency, BestByPlanning(given, given.request.gpus));
    improved += placed.plan.max_concurrency > placed.even_max_concurrency ? 1 : 0;
  }
  EXPECT_GT(improved, 60);
}

TEST(Place, ReorderingEqualsBruteForce) {
  for (uint32_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    Case given = RandomCase(seed, 4);
    given.request.reorder = true;
    ASSERT_OK_AND_ASSIGN(const PlaceResult placed, Place(given.model, given.request));
    std::vector<Gpu> order = given.request.gpus;
    std::ranges::sort(order, {}, &Gpu::memory_bytes);
    double best = BestByPlanning(given, order);
    while (std::ranges::next_permutation(order, {}, &Gpu::memory_bytes).found) {
      best = std::max(best, BestByPlanning(given, order));
    }
    EXPECT_EQ(placed.plan.max_concurrency, best);

    std::vector<int64_t> positions(order.size());
    std::iota(positions.begin(), positions.end(), 0);
    ASSERT_TRUE(std::ranges::is_permutation(placed.devices, positions));
    for (size_t stage = 0; stage < order.size(); ++stage) {
      EXPECT_EQ(placed.request.stage_gpus[stage],
                given.request.gpus[static_cast<size_t>(placed.devices[stage])]);
    }
  }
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
