// Plans against figures from outside: vLLM's logs as llm-d-planner, kvplan and gpu-fit published
// them, Petals' own answers, and geometry worked out by hand.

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

// With the pool fixed at its logged size, only the page arithmetic is left.
TEST(PagingTest, TokensMeanWhatEachVersionLogs) {
  PlanRequest request = AsLogged();
  request.cache_bytes = int64_t{58'672} * 46 * 8192;
  ASSERT_OK_AND_ASSIGN(PlanResult plan, Plan(PresetModel("gemma-2-27b"), request));
  EXPECT_EQ(plan.kv_tokens, 58'672);
  EXPECT_NEAR(plan.max_concurrency, 7.16, 0.005);
  request.engine.version = {0, 21, 0};
  ASSERT_OK_AND_ASSIGN(plan, Plan(PresetModel("gemma-2-27b"), request));
  EXPECT_EQ(plan.kv_tokens, 58'614);  // 7,334 pages / 1,025 a request x 8,192.
}

TEST(PagingTest, NewerVersionsHoldTwoBatchesBeyondAWindow) {
  PlanRequest request = On("h100", "vllm@0.25", 131072);
  // Full layers take 8,192 pages, and sliding ones ceil((127 + batches x 8,192) / 16) + 1.
  EXPECT_EQ(PagesPerRequest(Plan(PresetModel("gpt-oss-20b"), request)->cache, 131072), 8192 + 521);
  request.engine.version = {0, 26, 0};
  EXPECT_EQ(PagesPerRequest(Plan(PresetModel("gpt-oss-20b"), request)->cache, 131072), 8192 + 1033);
}

TEST(PagingTest, APureRecurrentModelIsBoundByStateNotContext) {
  PlanRequest request = On("rtx-4090", "vllm@0.19", 1000);
  ASSERT_OK_AND_ASSIGN(const PlanResult brief, Plan(MambaModel(), request));
  request.context = 1'000'000;
  ASSERT_OK_AND_ASSIGN(const PlanResult lengthy, Plan(MambaModel(), request));
  EXPECT_EQ(brief.cache.page_bytes, 64 * 2 * (3 * (8192 + 2 * 8 * 128) + 128 * 64 * 128));
  EXPECT_EQ(brief.users, brief.cache.pages);
  EXPECT_EQ(lengthy.users, brief.users);
  EXPECT_EQ(lengthy.binding, Binding::kState);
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
  PlanRequest request = AsLogged();
  request.context.reset();
  request.cache_bytes = 1000 * 2 * kMiB;  // 1,000 pages of 16 tokens.
  request.lengths = ParseLengths("160:75%,1600:25%").value();
  ASSERT_OK_AND_ASSIGN(const PlanResult plan, Plan(PresetModel("llama-3.1-8b"), request));
  EXPECT_EQ(plan.settings.context, 1600);
  EXPECT_EQ(plan.max_concurrency, 10);
  EXPECT_EQ(plan.users, 30);  // 1,000 / 32.5.
}

TEST(ShardingTest, KvHeadsAreReplicatedBeyondTheirNumber) {
  const Model model = PresetModel("qwen3-30b-a3b");  // 4 KV heads of 128, in 48 blocks.
  EXPECT_EQ(RequestBytes(*Plan(model, AsLogged(4))), int64_t{8192} * 48 * 2 * 128 * 2);
  EXPECT_EQ(RequestBytes(*Plan(model, AsLogged(8))), int64_t{8192} * 48 * 2 * 128 * 2);
}

TEST(ShardingTest, DataParallelAttentionMultipliesLatentCaches) {
  const Model model = PresetModel("deepseek-v3");
  PlanRequest request = On("b200", "vllm", 32768, 8);
  request.cache_bytes = 20 * kGiB;
  ASSERT_OK_AND_ASSIGN(const PlanResult shared, Plan(model, request));
  request.dp_attention = 8;
  request.expert_parallel = true;
  ASSERT_OK_AND_ASSIGN(const PlanResult apart, Plan(model, request));
  // Each rank now holds all 17 billion parameters outside the routed experts, not an eighth.
  EXPECT_NEAR(InGiB(apart.ranks[0].weight_bytes - shared.ranks[0].weight_bytes), 14.5, 1.5);
  // A request takes 32,768 x 61 x 576 x 2 bytes, on every rank that serves it.
  EXPECT_EQ(shared.users, 9);
  EXPECT_EQ(apart.users, 8 * 9);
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
  // vLLM's margin is three quarters of the activation peak, and at least 1 GiB.
  EXPECT_NEAR(InGiB(newer.ranks[0].free_bytes), 0.75 * InGiB(newer.ranks[0].activation_bytes),
              1e-6);
  request.max_batched_tokens = 512;
  request.eager = true;
  EXPECT_EQ(Plan(model, request)->ranks[0].free_bytes, kGiB);
}

TEST(EngineTest, WhatWasNotMeasuredSaysSoAndWidensTheBand) {
  const Model model = PresetModel("llama-3.1-8b");
  PlanRequest request = AsLogged();
  ASSERT_OK_AND_ASSIGN(const PlanResult within, Plan(model, request));
  request.context = 65536;
  ASSERT_OK_AND_ASSIGN(const PlanResult beyond, Plan(model, request));
  EXPECT_THAT(beyond.assumptions, Contains(HasSubstr("contexts above 32K")));
  EXPECT_GT(beyond.ranks[0].band_bytes, within.ranks[0].band_bytes);
  for (const char* gpu : {"h200", "b200", "mi300x", "gb10"}) {
    EXPECT_TRUE(Plan(model, On(gpu, "vllm@0.19", 8192))->extrapolated) << gpu;
  }
  EXPECT_TRUE(Plan(model, On("h100", "sglang", 8192))->extrapolated);
  EXPECT_THAT(Plan(model, On("h100", "vllm@0.9", 8192))->assumptions,
              Contains(HasSubstr("nearest, for 0.15 to 0.16")));
}

TEST(EngineTest, SglangComputesItsFraction) {
  const Model model = PresetModel("llama-3.1-8b");
  // 512 + 1.5 x 8,192 + 2 x 256 + 128 = 13,440 MiB of 81,091.
  EXPECT_EQ(Plan(model, On("h100", "sglang@0.5.9", 8192))->settings.utilization, 0.834);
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
  const RankBudget& small = plan.ranks[1];
  EXPECT_NEAR(InGiB(small.weight_bytes + small.cache_bytes),
              0.8 * InGiB(small.total_bytes - small.context_bytes), 1e-6);
  EXPECT_EQ(plan.kv_tokens, small.cache_bytes / (24 * 4096));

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

TEST(KnownMistakeTest, HeadWidthIsTheConfigsNotDerived) {
  // 5,120 / 64 heads would be 80.
  EXPECT_EQ(RequestBytes(*Plan(PresetModel("qwen3-32b"), AsLogged())),
            int64_t{8192} * 64 * 2 * 8 * 128 * 2);
}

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

TEST(KnownMistakeTest, SlidingLayersCostTheirWindow) {
  PlanRequest request = AsLogged();
  request.max_batched_tokens = 1024;
  // 21 layers of 512 pages, and 21 of ceil((4,095 + 1,024) / 16) + 1.
  EXPECT_EQ(RequestBytes(*Plan(PresetModel("gemma-2-9b"), request)),
            int64_t{21} * (512 + 321) * 16 * 2 * 8 * 256 * 2);
}

TEST(KnownMistakeTest, AFloat32ModelIsServedIn16Bits) {
  const Model model = PresetWith("llama-3.1-8b", R"("dtype": "float32", "limit": Infinity)");
  EXPECT_EQ(RequestBytes(*Plan(model, AsLogged())), kGiB);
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

TEST(KnownMistakeTest, AHybridPaysForStateAndOnlyItsAttentionLayers) {
  ASSERT_OK_AND_ASSIGN(const PlanResult plan,
                       Plan(PresetModel("qwen3-next-80b-a3b"), On("b300", "vllm@0.19", 8192)));
  // A state is 2 x (3 x 8,192 + 32 x 128 x 128) bytes, which 544 tokens of 2,048 cover.
  EXPECT_EQ(plan.cache.page_bytes, 12 * 544 * 2048);
  EXPECT_THAT(plan.cache.groups, Contains(Field(&CacheGroup::layers, 12)));
  EXPECT_EQ(PagesPerRequest(plan.cache, 8192), 16 + 3);
}

TEST(KnownMistakeTest, SglangsActivationsLiveOutsideItsFraction) {
  PlanRequest request = On("h100", "sglang", 8192);
  request.utilization = 0.8;
  ASSERT_OK_AND_ASSIGN(const PlanResult plan, Plan(PresetModel("llama-3.1-8b"), request));
  const RankBudget& rank = plan.ranks[0];
  EXPECT_NEAR(InGiB(rank.weight_bytes + rank.cache_bytes),
              0.8 * InGiB(rank.total_bytes - rank.context_bytes), 1e-6);
  EXPECT_EQ(plan.kv_tokens, rank.cache_bytes / (128 * kKiB));
}

TEST(KnownMistakeTest, LatentAttentionIsKnownByItsGeometry) {
  for (const char* preset : {"deepseek-v3", "kimi-k2"}) {
    EXPECT_EQ(RequestBytes(*Plan(PresetModel(preset), On("b300", "vllm", 8192, 8))),
              int64_t{8192} * 61 * 576 * 2);
  }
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
