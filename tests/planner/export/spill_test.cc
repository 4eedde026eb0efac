#include "planner/export/spill.h"

#include <cstdint>
#include <random>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "planner/export/device_map.h"
#include "planner/model/model.h"
#include "planner/source/source.h"
#include "quant/base/units.h"
#include "tests/support/status.h"

namespace blockfit {
namespace {

using ::testing::HasSubstr;

// Llama-3.1-8B in bfloat16, from transformers' parameter counts.
constexpr int64_t kBlock = int64_t{2} * 218'112'000;
constexpr int64_t kWhole = 2 * 8'030'261'248;
constexpr int64_t kOuter = kWhole - 32 * kBlock;
constexpr int64_t kCache = int64_t{4096} * 2 * 8 * 128 * 2;  // Of one block.

Model Llama() { return LoadModel("llama-3.1-8b").value(); }

TEST(Spill, FillsTheGpuThenTheHostThenTheDisk) {
  // The GPU keeps 10 blocks, runs an 11th, and has every block's cache. The host stages one too.
  SpillRequest request = {.gpu_bytes = {kOuter + 11 * kBlock + 32 * kCache},
                          .utilization = 1,
                          .host_bytes = 6 * kBlock,
                          .disk_bytes = 17 * kBlock};
  ASSERT_OK_AND_ASSIGN(const SpillResult result, Spill(Llama(), request));
  ASSERT_TRUE(result.fits) << result.reason;
  EXPECT_EQ(result.streamed_bytes, 22 * kBlock);
  EXPECT_THAT(DeviceMapLiteral(result.device_map),
              testing::AllOf(HasSubstr("\"lm_head\": 0"), HasSubstr("\"model.layers.9\": 0"),
                             HasSubstr("\"model.layers.10\": \"cpu\""),
                             HasSubstr("\"model.layers.14\": \"cpu\""),
                             HasSubstr("\"model.layers.15\": \"disk\"")));
  EXPECT_THAT(result.recipe, HasSubstr("dispatch_model("));
  --request.gpu_bytes[0];
  EXPECT_THAT(Spill(Llama(), request)->reason, HasSubstr("no room for the last 1 block"));
}

TEST(Spill, NothingSpillsOrIsStagedWhenAllFits) {
  ASSERT_OK_AND_ASSIGN(
      const SpillResult result,
      Spill(Llama(),
            {.gpu_bytes = {kWhole + 32 * kCache}, .utilization = 1, .disk_bytes = kWhole}));
  EXPECT_TRUE(result.fits);
  EXPECT_EQ(result.streamed_bytes, 0);
  EXPECT_THAT(result.recipe, HasSubstr("from_pretrained("));
}

TEST(Spill, RefusesWhatTheLoaderRejects) {
  EXPECT_THAT(Spill(Llama(), {.disk_bytes = 100 * kGiB}), IsBadInput("all on disk"));
  SpillRequest request = {
      .gpu_bytes = {5 * kGiB}, .disk_bytes = 100 * kGiB, .quant = SpillQuant::kNf4};
  EXPECT_THAT(Spill(Llama(), request), IsBadInput("rejects nf4 with blocks on disk"));
  request.host_bytes = 100 * kGiB;
  ASSERT_OK_AND_ASSIGN(const SpillResult result, Spill(Llama(), request));
  EXPECT_EQ(result.tiers[1].weight_bytes, result.tiers[1].blocks * kBlock);
  EXPECT_THAT(result.recipe, HasSubstr("llm_int8_enable_fp32_cpu_offload=True"));
  EXPECT_THAT(Spill(Llama(), {.gpu_bytes = {kGiB}, .context = INT64_MAX}), IsBadInput("overflows"));
}

TEST(Spill, SizesExpertsUnquantizedAsTransformersHoldsThem) {
  ASSERT_OK_AND_ASSIGN(const SpillResult result,
                       Spill(LoadModel("mixtral-8x7b").value(),
                             {.gpu_bytes = {200 * kGiB}, .quant = SpillQuant::kNf4}));
  EXPECT_GT(result.tiers[0].weight_bytes, int64_t{32} * 8 * 3 * 4096 * 14'336 * 2);
}

TEST(Spill, NoDeviceOverflowsAndEveryByteHasAPlace) {
  const Model model = Llama();
  std::mt19937_64 random(3);
  const auto size = [&] { return static_cast<int64_t>(random() % (9 * kGiB)) + 1; };
  int fitting = 0;
  for (int round = 0; round < 200; ++round) {
    SpillRequest request = {.host_bytes = size(), .disk_bytes = size()};
    for (int gpu = 0; gpu < round % 4; ++gpu) request.gpu_bytes.push_back(size());
    ASSERT_OK_AND_ASSIGN(const SpillResult result, Spill(model, request));
    if (!result.fits) continue;
    ++fitting;
    int64_t bytes = 0;
    for (const SpillTier& tier : result.tiers) {
      EXPECT_LE(tier.weight_bytes + tier.cache_bytes + tier.staging_bytes, tier.capacity_bytes);
      bytes += tier.weight_bytes + tier.cache_bytes;
    }
    EXPECT_EQ(bytes, kWhole + 32 * kCache);
    EXPECT_EQ(result.device_map.size(), 32 + 3);
  }
  EXPECT_GT(fitting, 20);
}

}  // namespace
}  // namespace blockfit
