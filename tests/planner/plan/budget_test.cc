// Plans against figures from outside: published logs of vLLM and SGLang, whose sources
// docs/accuracy.md credits, and Petals' own answers. The other tests here compare two plans.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string_view>
#include <vector>

#include "planner/footprint/size.h"
#include "planner/plan/stage_costs.h"
#include "tests/planner/plan/fixtures.h"

namespace blockfit {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

TEST(LoggedStartTest, WeightsAndConcurrencyMatchOnH100) {
  const struct {
    const char* preset;
    int64_t tp;
    int64_t pp;
    double weights_gib;
    double concurrency;
  } logs[] = {{"llama-3.1-8b", 1, 1, 14.99, 58.11},  {"llama-3.1-8b", 4, 1, 3.77, 269.75},
              {"llama-3.1-8b", 1, 4, 4.26, 275.54},  {"qwen2.5-7b", 1, 1, 14.25, 133.79},
              {"gemma-2-27b", 1, 1, 50.72, 7.16},    {"mixtral-8x7b", 2, 1, 43.51, 56.88},
              {"qwen3-30b-a3b", 1, 1, 56.88, 20.54}, {"gpt-oss-20b", 2, 1, 7.01, 337.17}};
  for (const auto& [preset, tp, pp, weights_gib, concurrency] : logs) {
    PlanRequest request = AsLogged(tp);
    request.pp = pp;
    ASSERT_OK_AND_ASSIGN(const PlanResult plan, Plan(PresetModel(preset), request));
    EXPECT_NEAR(InGiB(plan.ranks[0].weight_bytes) / weights_gib, 1, 0.005) << preset;
    EXPECT_NEAR(plan.max_concurrency / concurrency, 1, 0.01) << preset;
    EXPECT_FALSE(plan.extrapolated);
  }
}

TEST(LoggedStartTest, AllocatorRoundingShowsInTheWeights) {
  // The tensors alone are 14.19 GiB.
  ASSERT_OK_AND_ASSIGN(const PlanResult plan, Plan(PresetModel("qwen2.5-7b"), AsLogged()));
  EXPECT_EQ(FormatGiB(plan.ranks[0].weight_bytes), "14.25");
}

TEST(LoggedStartTest, Mxfp4OnHopperKeepsItsScalesTwice) {
  const Model model = PresetModel("gpt-oss-20b");
  PlanRequest request = AsLogged();
  const int64_t twice = Plan(model, request)->ranks[0].weight_bytes;
  EXPECT_NEAR(InGiB(twice), 13.64, 0.03);
  request.engine.version = {0, 26, 0};
  // A byte for each 32 weights, of 24 x 32 experts with three 2,880 x 2,880 matrices.
  EXPECT_NEAR(InGiB(twice - Plan(model, request)->ranks[0].weight_bytes), 0.556, 0.04);
}

TEST(LoggedStartTest, TheOlderSamplerTakesMore) {
  PlanRequest request = AsLogged();
  request.engine = ParseEngine("vllm@0.16").value();
  // Logged for Qwen3-14B, which has the same vocabulary.
  EXPECT_NEAR(InGiB(Plan(PresetModel("qwen3-8b"), request)->ranks[0].activation_bytes), 5.64, 0.1);
}

TEST(LoggedStartTest, APoolBelowOneRequestIsNo) {
  PlanRequest request = On("l4", "vllm@0.31", 32768);
  request.max_seqs = 32;
  ASSERT_OK_AND_ASSIGN(const PlanResult plan, Plan(PresetModel("qwen3-8b"), request));
  EXPECT_NEAR(InGiB(plan.ranks[0].cache_bytes), 3.6, 0.12);
  EXPECT_EQ(plan.verdict, Verdict::kNo);
  EXPECT_THAT(plan.warnings, ElementsAre(HasSubstr("one request of 32,768")));
  request.context = 16384;
  EXPECT_EQ(Plan(PresetModel("qwen3-8b"), request)->verdict, Verdict::kFits);
}

TEST(LoggedStartTest, RunningOutInWarmUpIsTight) {
  PlanRequest request = AsLogged(2);
  ASSERT_OK_AND_ASSIGN(const PlanResult plan, Plan(PresetModel("gpt-oss-20b"), request));
  EXPECT_EQ(plan.verdict, Verdict::kTight);
  EXPECT_EQ(plan.binding, Binding::kStartup);
  request.utilization = 0.9;
  EXPECT_EQ(Plan(PresetModel("gpt-oss-20b"), request)->verdict, Verdict::kFits);
}

// With the pool fixed at its logged size, only the page arithmetic is left. The logs round that
// size to a hundredth of a GiB.
TEST(PagingTest, ALoggedPoolHoldsTheLoggedTokensAndRequests) {
  const Model hybrid =
      PresetWith("qwen3-next-80b-a3b", R"("num_hidden_layers": 40, "mamba_ssm_dtype": "float32")");
  const struct {
    const char* what;
    Model model;
    PlanRequest request;
    double pool_gib;
    double tokens;
    double concurrency;
  } logs[] = {{"long windows", PresetModel("gemma-2-9b"), On("h100", "vllm@0.19", 8192), 54.12,
               168'880, 20.6},
              {"short windows", PresetModel("gpt-oss-120b"),
               On("a100-80gb", "vllm@0.10", 16'384, 4), 45.32, 2'640'144, 284.25},
              {"a latent cache", PresetModel("deepseek-v3"), On("b300", "vllm@0.31", 163'840, 8),
               158.78, 2'426'144, 14.81},
              {"one KV head a rank", PresetModel("qwen3-30b-a3b"),
               On("a100-40gb", "vllm@0.20", 40'960, 4), 17.18, 750'608, 18.33},
              // Qwen3.6-35B-A3B, whose cache has this shape. From 0.21 the tokens are those of
              // whole requests.
              {"state beside attention", hybrid, On("a100-40gb", "vllm@0.27", 65'536, 4), 15.08,
               1'533'440, 23.4}};
  for (auto [what, model, request, pool_gib, tokens, concurrency] : logs) {
    request.cache_bytes = std::llround(pool_gib * kGiB);
    ASSERT_OK_AND_ASSIGN(const PlanResult plan, Plan(model, request));
    EXPECT_NEAR(static_cast<double>(plan.kv_tokens) / tokens, 1, 0.0005) << what;
    EXPECT_NEAR(plan.max_concurrency / concurrency, 1, 0.0005) << what;
  }
}

TEST(PagingTest, NewerVersionsHoldASecondBatchBeyondAWindow) {
  const auto pages = [](std::string_view engine, int64_t batch) {
    PlanRequest request = On("h100", engine, 131072);
    request.max_batched_tokens = batch;
    return PagesPerRequest(Plan(PresetModel("gpt-oss-20b"), request)->cache, 131072);
  };
  EXPECT_EQ(pages("vllm@0.26", 4096), pages("vllm@0.25", 8192));
  EXPECT_GT(pages("vllm@0.26", 8192), pages("vllm@0.25", 8192));
}

TEST(PagingTest, APureRecurrentModelIsBoundByStateNotContext) {
  PlanRequest request = On("rtx-4090", "vllm@0.19", 1000);
  ASSERT_OK_AND_ASSIGN(const PlanResult brief, Plan(MambaModel(), request));
  request.context = 1'000'000;
  ASSERT_OK_AND_ASSIGN(const PlanResult lengthy, Plan(MambaModel(), request));
  EXPECT_EQ(brief.users, brief.cache.pages);
  EXPECT_EQ(lengthy.users, brief.users);
  EXPECT_EQ(lengthy.binding, Binding::kState);
}

// Sizes are held to transformers' own caches, in //tests/planner/inventory.
TEST(PagingTest, APlanCountsTheCacheThatASizeDoes) {
  const Model nvfp4 = PresetWith("qwen3-8b", R"("quantization_config": {"quant_method": "modelopt",
      "quant_algo": "NVFP4", "kv_cache_quant_algo": "NVFP4", "group_size": 16})");
  for (const Model& model :
       {PresetModel("qwen3-32b"), PresetModel("deepseek-v3"), nvfp4, MambaModel()}) {
    ASSERT_OK_AND_ASSIGN(const SizeResult size, Size(model, {}));
    int64_t bytes = 0;
    for (const BlockSize& block : size.blocks)
      bytes += 8192 * block.cache->bytes_per_token + block.cache->state_bytes;
    EXPECT_EQ(RequestBytes(*Plan(model, On("b200", "vllm@0.21", 8192))), bytes)
        << model.model_type();
  }
  // SGLang reads only FP8 from a checkpoint, and the plan says so.
  ASSERT_OK_AND_ASSIGN(const PlanResult plan, Plan(nvfp4, On("b200", "sglang", 8192)));
  EXPECT_EQ(RequestBytes(plan),
            RequestBytes(*Plan(PresetModel("qwen3-8b"), On("b200", "sglang", 8192))));
  EXPECT_THAT(plan.assumptions,
              Contains(HasSubstr("NVFP4 cache, which this version does not keep")));
}

TEST(PagingTest, AHybridIsRefusedMoreSequencesThanPages) {
  PlanRequest request = On("h100", "vllm@0.32", 8192, 2);
  request.quant = Quant::kFp8;
  request.cache_bytes = 2 * kGiB;
  ASSERT_OK_AND_ASSIGN(const PlanResult plan, Plan(PresetModel("qwen3-next-80b-a3b"), request));
  EXPECT_EQ(plan.verdict, Verdict::kNo);
  EXPECT_THAT(plan.warnings, ElementsAre(HasSubstr("Lower max-seqs")));
  request.max_seqs = 64;
  EXPECT_EQ(Plan(PresetModel("qwen3-next-80b-a3b"), request)->verdict, Verdict::kFits);
}

TEST(PagingTest, AMixCountsItsMeanRequest) {
  const Model model = PresetModel("llama-3.1-8b");
  PlanRequest request = AsLogged();
  request.context.reset();
  request.lengths = ParseLengths("1600:75%,8000:25%").value();
  ASSERT_OK_AND_ASSIGN(const PlanResult plan, Plan(model, request));
  EXPECT_EQ(plan.settings.context, 8000);
  request.lengths.clear();
  request.context = 3200;
  EXPECT_EQ(plan.users, Plan(model, request)->users);
}

TEST(ShardingTest, KvHeadsAreReplicatedBeyondTheirNumber) {
  // SGLang logged 5,591,100 tokens in 127.98 GiB, with 4 KV heads on 8 ranks.
  ASSERT_OK_AND_ASSIGN(const PlanResult plan,
                       Plan(PresetModel("qwen3-30b-a3b"), On("mi300x", "sglang", 8192, 8)));
  EXPECT_NEAR(InGiB(RequestBytes(plan)) / 8192 * 5'591'100, 127.98, 0.02);
}

TEST(ShardingTest, DataParallelAttentionGivesEachGroupACache) {
  PlanRequest request = On("b300", "vllm@0.31", 163'840, 8);
  request.dp_attention = 8;
  request.cache_bytes = std::llround(122.16 * kGiB);
  ASSERT_OK_AND_ASSIGN(const PlanResult plan, Plan(PresetModel("deepseek-v3"), request));
  // Each of the eight logged 11.39x and 96.09 GiB of weights, against 79.74 at plain TP 8.
  EXPECT_EQ(plan.users, 8 * 11);
  EXPECT_NEAR(InGiB(plan.ranks[0].weight_bytes) / 96.09, 1, 0.025);
}

TEST(ShardingTest, PipelinesSplitAsEachEngineDoes) {
  const auto ends = [](std::string_view engine) {
    PlanRequest request = On("h100", engine, 8192);
    request.pp = 3;
    const PlanResult plan = Plan(PresetModel("llama-3.1-70b"), request).value();
    return std::vector{plan.ranks[0].end_block, plan.ranks[1].end_block, plan.ranks[2].end_block};
  };
  EXPECT_THAT(ends("vllm"), ElementsAre(27, 54, 80));
  EXPECT_THAT(ends("sglang"), ElementsAre(26, 53, 80));
}

TEST(ShardingTest, StageCostsAgreeWithPlansOnUnequalGpus) {
  const Model model = PresetModel("gemma-2-9b");
  PlanRequest request = {.stage_gpus = {CatalogueGpu("rtx-4090"), CatalogueGpu("rtx-4080")}};
  ASSERT_OK_AND_ASSIGN(const StageCosts costs, StageCosts::Create(model, request));
  for (int64_t cut = 15; cut < 42; ++cut) {
    PlanRequest split = request;
    split.partition = {cut, 42 - cut};
    EXPECT_EQ(Plan(model, split)->max_concurrency,
              std::min(costs.Cost(0, cut, request.stage_gpus[0]).concurrency,
                       costs.Cost(cut, 42, request.stage_gpus[1]).concurrency));
  }
}

TEST(EngineTest, OthersMemoryBreaksABudgetButOnlyShrinksAMeasuredPool) {
  const Model model = PresetModel("llama-3.1-8b");
  PlanRequest request = On("h100", "vllm@0.32", 8192);
  request.reserved_bytes = 10 * kGiB;
  ASSERT_OK_AND_ASSIGN(const PlanResult older, Plan(model, request));
  EXPECT_EQ(older.verdict, Verdict::kNo);
  EXPECT_THAT(older.warnings, ElementsAre(HasSubstr("refuse to start")));
  request.engine.version = {0, 35, 0};
  ASSERT_OK_AND_ASSIGN(const PlanResult newer, Plan(model, request));
  EXPECT_EQ(newer.verdict, Verdict::kFits);
  request.reserved_bytes = 0;
  EXPECT_EQ(Plan(model, request)->ranks[0].cache_bytes - newer.ranks[0].cache_bytes, 10 * kGiB);
  // vLLM's margin grows with the activations, from 1 GiB.
  EXPECT_GT(newer.ranks[0].free_bytes, kGiB);
  request.max_batched_tokens = 512;
  request.eager = true;
  EXPECT_EQ(Plan(model, request)->ranks[0].free_bytes, kGiB);
}

TEST(EngineTest, WhatWasNotMeasuredSaysSoAndWidensTheBand) {
  const Model model = PresetModel("llama-3.1-8b");
  PlanRequest request = AsLogged();
  ASSERT_OK_AND_ASSIGN(const PlanResult within, Plan(model, request));
  request.features.pools = true;
  ASSERT_OK_AND_ASSIGN(const PlanResult beyond, Plan(model, request));
  EXPECT_FALSE(within.extrapolated);
  EXPECT_THAT(beyond.assumptions,
              Contains(HasSubstr(
                  "covers a pooling model. The nearest is of vLLM 0.19.0 on 1 x h100-80gb")));
  EXPECT_TRUE(Plan(model, On("gb10", "vllm@0.19", 8192))->extrapolated);
  EXPECT_TRUE(Plan(model, On("h100", "sglang", 8192))->extrapolated);
  EXPECT_THAT(Plan(model, On("h100", "vllm@0.9", 8192))->assumptions,
              Contains(HasSubstr("nearest, for 0.10")));
}

TEST(EngineTest, SglangComputesItsFraction) {
  const Model model = PresetModel("llama-3.1-8b");
  // Logs with this chunk of 8,192 tokens say 0.835. SGLang divides by nvidia-smi's larger total.
  EXPECT_NEAR(Plan(model, On("h100", "sglang@0.5.9", 8192))->settings.utilization, 0.835, 0.0015);
  PlanRequest greedy = On("h100", "sglang", 8192);
  greedy.utilization = 0.995;
  EXPECT_THAT(Plan(model, greedy)->warnings, ElementsAre(HasSubstr("run out of memory")));
}

TEST(EngineTest, SglangGivesEveryStageTheLeastPool) {
  const Model model = PresetModel("llama-3.1-8b");
  PlanRequest request = {.engine = {EngineKind::kSglang},
                         .stage_gpus = {CatalogueGpu("l40s"), CatalogueGpu("l4")},
                         .partition = {24, 8},
                         .context = 8192,
                         .utilization = 0.8};
  ASSERT_OK_AND_ASSIGN(const PlanResult plan, Plan(model, request));
  EXPECT_EQ(plan.ranks[0].cache_bytes, plan.ranks[1].cache_bytes);
  EXPECT_GT(plan.ranks[0].free_bytes, plan.ranks[1].free_bytes + 10 * kGiB);
  EXPECT_EQ(plan.tightest_rank, 0);  // It has three times the layers to hold in that pool.

  request.tp = 2;
  EXPECT_THAT(Plan(model, request), IsBadInput("differs by more than a tenth"));
}

TEST(EngineTest, NodesHoldWholeStagesAndForSglangEquallyMany) {
  const auto nodes = [](std::string_view engine, int64_t tp, int64_t pp, int64_t per_node) {
    PlanRequest request = On("h100", engine, 8192, tp);
    request.pp = pp;
    request.gpus_per_node = per_node;
    return Plan(PresetModel("llama-3.1-70b"), request).value().settings.nodes;
  };
  EXPECT_EQ(nodes("vllm", 1, 9, 8), 2);
  EXPECT_EQ(nodes("sglang", 1, 9, 8), 3);
  EXPECT_EQ(nodes("vllm", 4, 3, 6), 3);
  EXPECT_EQ(nodes("sglang", 16, 2, 6), 8);
}

TEST(EngineTest, SglangOnAmdKeepsBackPartOfItsFraction) {
  PlanRequest request = On("mi300x", "sglang@0.5.6", 163'840, 8);
  request.utilization = 0.9;
  EXPECT_NEAR(static_cast<double>(Plan(PresetModel("deepseek-v3"), request)->kv_tokens) / 981'350,
              1, 0.01);
}

TEST(EngineTest, ADroppedArchitectureDoesNotFit) {
  const Model model = Model::FromConfig(R"({"model_type": "mpt"})").value();
  EXPECT_EQ(Plan(model, On("h100", "vllm@0.28", 2048))->verdict, Verdict::kFits);
  ASSERT_OK_AND_ASSIGN(const PlanResult plan, Plan(model, On("h100", "vllm", 2048)));
  EXPECT_EQ(plan.verdict, Verdict::kNo);
  EXPECT_THAT(plan.warnings, Contains(HasSubstr("does not implement")));
}

TEST(EngineTest, TheSystemHoldsPartOfUnifiedMemory) {
  PlanRequest request = On("gb10", "vllm", 8192);
  const int64_t usual = Plan(PresetModel("gpt-oss-20b"), request)->ranks[0].cache_bytes;
  request.reserved_bytes = kGiB;
  EXPECT_EQ(Plan(PresetModel("gpt-oss-20b"), request)->ranks[0].cache_bytes - usual, 7 * kGiB);
}

TEST(PagingTest, AMixSharesOneBatchBeyondItsWindows) {
  const Model model = PresetModel("gpt-oss-120b");
  PlanRequest request = On("h200", "vllm", 4096);
  const int64_t each_its_own = Plan(model, request)->users;
  request.lengths = {{4096, 1}};
  // Half the layers have a window of 128, so sharing nearly halves what a request holds.
  EXPECT_NEAR(static_cast<double>(Plan(model, request)->users) / static_cast<double>(each_its_own),
              1.9, 0.1);
}

TEST(EngineTest, VoltaNeedsAnOlderVllm) {
  const Model model = PresetModel("qwen3-8b");
  EXPECT_EQ(Plan(model, On("v100-32gb", "vllm@0.19", 8192))->verdict, Verdict::kFits);
  for (const char* engine : {"vllm@0.20", "sglang"}) {
    EXPECT_THAT(Plan(model, On("v100-32gb", engine, 8192)),
                FailsWith(absl::StatusCode::kFailedPrecondition, "needs compute capability 7.5"));
  }
}

TEST(EngineTest, PetalsTakesItsOwnNumberOfBlocks) {
  const Model model = PresetModel("llama-2-70b");
  PlanRequest request = {.engine = {EngineKind::kPetals}, .gpu = {.memory_bytes = 24 * kGiB}};
  ASSERT_OK_AND_ASSIGN(const PlanResult plan, Plan(model, request));
  EXPECT_EQ(plan.num_blocks, 46);
  EXPECT_EQ(plan.ranks[0].cache_bytes, int64_t{46} * 67'108'864);
  EXPECT_THAT(plan.warnings, IsEmpty());
  request.quant = Quant::kInt8;
  EXPECT_EQ(Plan(model, request)->num_blocks, 26);
  request.gpu.memory_bytes = kGiB;
  EXPECT_EQ(Plan(model, request)->verdict, Verdict::kNo);
}

// Each of these is a mistake that another planner has shipped.

TEST(KnownMistakeTest, DtypeAndQuantizationOutsideTextConfigAreKept) {
  const Model model = Model::FromConfig(absl::StrCat(R"({"model_type": "mistral3",
      "dtype": "float16", "vision_config": {"model_type": "pixtral"},
      "text_config": {"model_type": "mistral", "sliding_window": null},)",
                                                     kBlockFp8, "}"))
                          .value();
  ASSERT_OK_AND_ASSIGN(const PlanResult plan, Plan(model, AsLogged()));
  EXPECT_EQ(plan.settings.dtype, Dtype::kFloat16);
  EXPECT_THAT(plan.settings.quant, HasSubstr("fp8"));
}

TEST(KnownMistakeTest, AFloat32ModelIsServedIn16Bits) {
  const Model model = PresetWith("llama-3.1-8b", R"("dtype": "float32", "limit": Infinity)");
  EXPECT_NEAR(Plan(model, AsLogged())->max_concurrency, 58.11, 0.3);
  EXPECT_EQ(Plan(model, On("t4", "vllm", 1024))->settings.dtype, Dtype::kFloat16);
}

TEST(KnownMistakeTest, AllExpertsAreResident) {
  ASSERT_OK_AND_ASSIGN(const PlanResult plan, Plan(PresetModel("mixtral-8x7b"), AsLogged()));
  EXPECT_EQ(plan.verdict, Verdict::kNo);
  EXPECT_EQ(plan.binding, Binding::kWeights);
  EXPECT_LT(plan.ranks[0].free_bytes, 0);
}

TEST(KnownMistakeTest, AnFp8CheckpointIsNotSizedAs16Bits) {
  const Model model = PresetWith("qwen3-8b", kBlockFp8);
  EXPECT_NEAR(InGiB(Plan(model, On("l4", "vllm@0.31", 8192))->ranks[0].weight_bytes), 8.9, 0.02);
}

TEST(KnownMistakeTest, SglangsActivationsLiveOutsideItsFraction) {
  PlanRequest request = On("a100-40gb", "sglang@0.5.12", 8192, 4);
  request.utilization = 0.85;
  ASSERT_OK_AND_ASSIGN(const PlanResult plan, Plan(PresetModel("qwen3-30b-a3b"), request));
  EXPECT_NEAR(static_cast<double>(plan.kv_tokens) / 817'996, 1, 0.01);
}

TEST(KnownMistakeTest, LatentAttentionIsKnownByItsGeometry) {
  const auto bytes = [](std::string_view preset) {
    return RequestBytes(*Plan(PresetModel(preset), On("b300", "vllm", 8192, 8)));
  };
  EXPECT_EQ(bytes("kimi-k2"), bytes("deepseek-v3"));
}

TEST(KnownMistakeTest, AStageNeedsOnlyItsOwnLayersCache) {
  PlanRequest request = On("rtx-4090", "vllm@0.19", 131072);
  request.pp = 2;
  ASSERT_OK_AND_ASSIGN(const PlanResult plan, Plan(PresetModel("llama-3.1-8b"), request));
  EXPECT_LT(plan.ranks[0].cache_bytes, 16 * kGiB);  // The whole model's, for one request.
  EXPECT_EQ(plan.verdict, Verdict::kFits);
}

TEST(KnownMistakeTest, ATiedHeadCountsOnceUnlessAPipelinePartsIt) {
  const Model model = PresetModel("llama-3.2-3b");
  PlanRequest request = On("rtx-a6000", "vllm@0.32", 4096);
  EXPECT_NEAR(InGiB(Plan(model, request)->ranks[0].weight_bytes), 6.04, 0.03);
  request.pp = 2;
  ASSERT_OK_AND_ASSIGN(const PlanResult plan, Plan(model, request));
  EXPECT_NEAR(InGiB(plan.ranks[0].weight_bytes), InGiB(plan.ranks[1].weight_bytes), 0.001);
}

}  // namespace
}  // namespace blockfit
