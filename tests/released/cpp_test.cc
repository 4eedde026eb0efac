// C++ as users of the first release wrote it. Each request names every field that it then had, so
// that renaming, removing or reordering one fails to compile.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "planner/fleet/fleet.h"
#include "planner/fleet/ray.h"
#include "planner/hardware/catalogue.h"
#include "planner/hardware/gpu.h"
#include "planner/ledger/ledger.h"
#include "planner/model/model.h"
#include "planner/place/place.h"
#include "planner/plan/plan.h"
#include "planner/plan/request.h"
#include "planner/plan/result.h"
#include "planner/search/search.h"
#include "planner/source/source.h"
#include "planner/spec/presets.h"
#include "quant/file/offload_folder.h"
#include "quant/tensor/delayed_scaling.h"
#include "quant/tensor/fp8_tensor.h"
#include "quant/tensor/quantized.h"
#include "quant/tensor/tensor.h"
#include "quant/wire/wire.h"
#include "tests/support/status.h"

namespace blockfit {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr int64_t kGibibyte = int64_t{1} << 30;

Model Llama() { return LoadModel("llama-3.1-8b").value(); }
Gpu Card(std::string_view name) { return GpuCatalogue::BuiltIn().Find(name).value(); }

// A request of 8,192 tokens takes 1 GiB, half on each GPU, and the engine keeps one page back.
PlanRequest EveryField() {
  return {.engine = {.kind = EngineKind::kVllm,
                     .version = EngineVersion{.major = 0, .minor = 19, .patch = 0}},
          .gpu = {.name = "card",
                  .memory_bytes = 80 * kGibibyte,
                  .memory_inferred = false,
                  .compute_capability = 90,
                  .vendor = GpuVendor::kNvidia,
                  .unified_memory = false},
          .stage_gpus = {},
          .gpus = 4,
          .gpus_per_node = 8,
          .reserved_bytes = kGibibyte,
          .tp = 2,
          .pp = 1,
          .partition = {},
          .expert_parallel = false,
          .dp_attention = 1,
          .context = 8192,
          .lengths = {{.tokens = 8192, .share = 1}},
          .concurrency = 4,
          .dtype = Dtype::kBfloat16,
          .quant = Quant::kNone,
          .kv_dtype = KvDtype::kAuto,
          .utilization = 0.9,
          .max_batched_tokens = 8192,
          .max_seqs = 64,
          .page_tokens = 16,
          .cache_bytes = 10 * kGibibyte + kGibibyte / 4,
          .cache_tokens = std::nullopt,
          .eager = true,
          .prefix_caching = false,
          .text_only = false,
          .launch_arguments = {"--port", "8001"},
          .corrections = {.label = "mine",
                          .weight_bytes = 0,
                          .activation_bytes = 0,
                          .runtime_bytes = 1,
                          .graph_bytes = 0},
          .suggest = true};
}

TEST(Released, Models) {
  const Preset preset = FindPreset("llama-3.1-8b").value_or(Preset{.name = "", .config = ""});
  EXPECT_GE(Presets().size(), 31);
  EXPECT_EQ(Model::FromConfig(preset.config, "mine").value().name(), "mine");
  ASSERT_OK_AND_ASSIGN(
      const Model model,
      Model::Create({.name = "mine",
                     .hub_id = "org/mine",
                     .config = NamedText{.name = "config", .text = std::string(preset.config)},
                     .quant_config = std::nullopt,
                     .checkpoint = nullptr,
                     .families = {}}));
  EXPECT_EQ(model.hub_id(), "org/mine");
  EXPECT_EQ(model.WithConfig(*model.config()).value().model_type(), "llama");
  EXPECT_FALSE(model.is_quantized() || model.declared_tie() || model.stored_quantization().value());
  EXPECT_EQ(CountParameters(*model.inventory().value()), 8'030'261'248);

  const SourceOptions options = {
      .revision = "",
      .family_files = {},
      .headers = false,
      .policy = {.local_files = true, .standard_input = false, .hub = false}};
  EXPECT_NE(LoadModel("tests/released/data/nf4", options).value().checkpoint(), nullptr);
  EXPECT_FALSE(LoadModel("tests/released/data/nf4", {.policy = SourcePolicy::Sealed()}).ok());
}

TEST(Released, Gpus) {
  ASSERT_OK_AND_ASSIGN(
      const GpuCatalogue catalogue,
      GpuCatalogue::BuiltIn().With(
          R"({"version": 1, "gpus": [{"name": "mine", "memory": "40GiB"}]})", "gpus.json"));
  ASSERT_OK_AND_ASSIGN(const GpuChoice choice, ParseGpuChoice("4xmine", catalogue));
  EXPECT_EQ(choice.count, 4);
  EXPECT_EQ(choice.gpu.memory_bytes, ParseGpuMemory("40GiB").value());
  EXPECT_THAT(catalogue.All(), Contains(choice.gpu));
  EXPECT_EQ(GpuLabel(choice.gpu), "mine");
  EXPECT_EQ(ComputeCapabilityName(Card("h100").compute_capability), "9.0");
}

TEST(Released, Names) {
  EXPECT_EQ(EngineName(ParseEngine("vLLM@0.19").value()), "vllm@0.19.0");
  EXPECT_EQ(ParseEngine("sglang").value().kind, EngineKind::kSglang);
  EXPECT_EQ(EngineKindName(EngineKind::kPetals), "petals");
  EXPECT_EQ(VersionName(ParseEngineVersion("v0.19.1rc1").value()), "0.19.1");
  for (const KvDtype type : {KvDtype::kFloat16, KvDtype::kBfloat16, KvDtype::kFp8,
                             KvDtype::kFp8E5M2, KvDtype::kFp8DsMla}) {
    EXPECT_EQ(ParseKvDtype(KvDtypeName(type)).value(), type);
  }
  EXPECT_EQ(ParseLengths("2k:70%,32k:30%").value()[1].tokens, 32'000);
  EXPECT_EQ(VerdictName(Verdict::kTight), "tight");
  EXPECT_EQ(BindingName(Binding::kWeights), "weights");
  EXPECT_EQ(CacheGroupKindName(CacheGroupKind::kSliding), "sliding");
}

TEST(Released, Plans) {
  ASSERT_OK_AND_ASSIGN(const PlanResult plan, Plan(Llama(), EveryField()));
  EXPECT_EQ(plan.verdict, Verdict::kFits);
  EXPECT_EQ(plan.binding, Binding::kCache);
  EXPECT_THAT((std::vector{plan.users, plan.users_low, plan.users_high, plan.kv_tokens,
                           plan.tightest_rank}),
              ElementsAre(40, 40, 40, 167'936, 0));
  EXPECT_NEAR(plan.max_concurrency, 20.5, 0.01);
  EXPECT_EQ(plan.model_max_context, 131'072);
  EXPECT_GT(plan.max_context, 8192);
  EXPECT_TRUE(plan.suggestions.empty() && !plan.num_blocks && !plan.assumptions.empty());
  EXPECT_EQ(plan.cache.page_bytes * PagesPerRequest(plan.cache, 8192), kGibibyte / 2);
  EXPECT_THAT(ShellLine(plan.launch), HasSubstr("--port 8001"));
  EXPECT_EQ(plan.launch.arguments.at(0), "vllm");

  const PlanSettings& settings = plan.settings;
  EXPECT_THAT((std::vector{settings.gpus, settings.nodes, settings.replicas, settings.tp,
                           settings.pp, settings.dp_attention, settings.context,
                           settings.concurrency, settings.max_batched_tokens, settings.max_seqs}),
              ElementsAre(4, 1, 2, 2, 1, 1, 8192, 4, 8192, 64));
  EXPECT_TRUE(settings.eager && !settings.expert_parallel && settings.quant == "none" &&
              settings.utilization == 0.9 && settings.dtype == Dtype::kBfloat16 &&
              settings.kv_dtype == KvDtype::kAuto && settings.engine.kind == EngineKind::kVllm);

  const RankBudget& rank = plan.ranks.at(0);
  EXPECT_EQ(rank.weight_bytes + rank.cache_bytes + rank.activation_bytes + rank.runtime_bytes +
                rank.graph_bytes + rank.context_bytes + rank.reserved_bytes + rank.free_bytes,
            rank.total_bytes);
  EXPECT_TRUE(rank.gpu == "card" && rank.first_block == 0 && rank.end_block == 32 &&
              rank.band_bytes > 0);
}

TEST(Released, PlansThatDoNotFit) {
  const PlanRequest request = {
      .gpu = Card("l4"), .context = 8192, .concurrency = 8, .suggest = true};
  ASSERT_OK_AND_ASSIGN(const PlanResult plan, Plan(Llama(), request));
  EXPECT_EQ(plan.verdict, Verdict::kNo);
  const Suggestion& suggestion = plan.suggestions.at(0);
  EXPECT_FALSE(suggestion.change.empty() || suggestion.flags.empty());
  EXPECT_THAT(ValidTensorParallelSizes(Llama(), request), ElementsAre(1, 2, 4, 8, 16, 32));
  EXPECT_GT(CapacityCurve(Llama(), request).value().at(0).users, plan.users);
  EXPECT_FALSE(
      CheckRanksBalance(EngineKind::kSglang, 2, std::vector{Card("l4"), Card("h100")}).ok());
}

TEST(Released, Ledgers) {
  const auto ledger = Ledger::Create(Plan(Llama(), EveryField()).value(), {.pages = 1000}).value();
  const Admission admission = ledger->Admit(160);
  EXPECT_EQ(ledger->Grow(admission.ticket, 320), admission.outcome);
  const LedgerUsage usage = ledger->Usage();
  EXPECT_THAT((std::vector{usage.used_pages, usage.max_requests, usage.requests}),
              ElementsAre(20, 64, 1));
  EXPECT_EQ(ledger->PagesFor(320), usage.used_pages);
  EXPECT_EQ(ledger->Release(admission.ticket), LedgerOutcome::kOk);
  EXPECT_FALSE(LedgerOutcomeName(LedgerOutcome::kCacheFull).empty());
}

TEST(Released, Searches) {
  ASSERT_OK_AND_ASSIGN(
      const SearchResult found,
      Search(Llama(), {.workload = {.context = 8192, .concurrency = 80},
                       .candidates = {{.gpu = Card("h100"), .price = 2.5, .available = 8},
                                      {.gpu = Card("l4"), .available = 1}},
                       .max_gpus = SearchRequest::kDefaultMaxGpus,
                       .alternatives = true}));
  const Deployment& best = found.results.at(0);
  EXPECT_TRUE(best.request.tp == 2 && best.plan.users >= 80 && best.price == 5 &&
              best.change.empty());
  EXPECT_TRUE(found.unpipelined.empty() && found.expert_parallel.empty() && !found.lossy.empty());
  EXPECT_TRUE(found.excluded.at(0).gpu.name == "l4" && !found.excluded.at(0).reason.empty());
}

TEST(Released, Placements) {
  ASSERT_OK_AND_ASSIGN(const PlaceResult placed, Place(Llama(), {.workload = {.context = 8192},
                                                                 .gpus = {Card("l40s"), Card("l4")},
                                                                 .reorder = false}));
  EXPECT_GT(placed.request.partition.at(0), 16);
  EXPECT_GT(placed.plan.max_concurrency, placed.even_max_concurrency);
  LaunchCommand launch = {.environment = {}, .arguments = {"serve"}};
  PinDevices(placed.devices, launch);
  EXPECT_THAT(ShellLine(launch), HasSubstr("CUDA_VISIBLE_DEVICES=0,1"));
}

TEST(Released, Fleets) {
  const FleetRequest request = {.nodes = {{.name = "node", .gpus = {Card("h100")}}},
                                .models = {{.name = "chat",
                                            .model = Llama(),
                                            .workload = {.context = 8192},
                                            .replicas = 2,
                                            .allowed_gpus = {Card("h100")}}}};
  ASSERT_OK_AND_ASSIGN(const FleetResult fleet, PackFleet(request));
  const FleetReplica& replica = fleet.replicas.at(0);
  const FleetPool& pool = fleet.pools.at(replica.ranks.at(0).pool);
  EXPECT_EQ(fleet.plans.at(replica.plan).plan.verdict, Verdict::kFits);
  EXPECT_TRUE(pool.node == 0 && pool.used == 1 && pool.devices.at(0) == replica.ranks.at(0).device);
  EXPECT_EQ(fleet.shortfalls.at(0).replicas, 1);
  EXPECT_THAT(ShellLine(RayStartCommand(pool, RayPoolLabels(request, fleet).at(0))),
              HasSubstr(std::string(kRayPoolLabel)));
  EXPECT_THAT(ShellLine(ReplicaCommands(request, fleet, replica).at(0).launch),
              HasSubstr("vllm serve"));
}

TEST(Released, Tensors) {
  const std::vector<float> ones(128, 1);
  const Shape shape = {2, 64};
  const TensorView view = {.values = {.dtype = Dtype::kFloat32, .data = ones.data(), .count = 128},
                           .shape = shape};
  const CpuOptions cpu = {.threads = 1, .instruction_set = InstructionSet::kBaseline};
  const auto first_restored = [&cpu](const auto& packed) {
    return packed.value().Dequantize(Dtype::kFloat32, cpu).value().template as<float>()[0];
  };
  EXPECT_NEAR(first_restored(Nf4Tensor::Quantize(view, cpu)), 1, 0.01);
  EXPECT_NEAR(first_restored(Int8Tensor::Quantize(view, cpu)), 1, 0.01);
  EXPECT_NEAR(first_restored(Blockwise8BitTensor::Quantize(view, cpu)), 1, 0.01);
  ASSERT_OK_AND_ASSIGN(DelayedScaling scaling,
                       DelayedScaling::Create({.format = Fp8Format::kE4M3,
                                               .margin = 0,
                                               .history_length = 4,
                                               .amax_rule = AmaxRule::kMax}));
  EXPECT_EQ(
      first_restored(Fp8Tensor::Quantize(
          view, {.format = Fp8Format::kE4M3, .cache_transpose = true, .power_of_two_scale = false},
          &scaling, cpu)),
      1);

  const WireOptions wire = {.compression = ParseCompression("FLOAT16").value(),
                            .requires_grad = true,
                            .legacy_bfloat16 = false,
                            .cpu = cpu};
  ASSERT_OK_AND_ASSIGN(const WireTensor received,
                       DeserializeTensor(std::string(SerializeTensor(view, wire).value())));
  EXPECT_TRUE(received.requires_grad && received.tensor.shape() == shape);

  const std::string folder = ::testing::TempDir() + "offload";
  ASSERT_OK(SaveOffloadFolder(
      folder, std::vector<NamedTensorView>{{.name = "ones", .tensor = view}}, /*force=*/true));
  EXPECT_EQ(LoadOffloadEntry(ReadOffloadFolder(folder).value().at(0)).value().as<float>()[127], 1);
}

}  // namespace
}  // namespace blockfit
