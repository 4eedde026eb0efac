#include "planner/footprint/size.h"

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "planner/footprint/budget.h"
#include "planner/footprint/footprint.h"
#include "planner/model/model.h"
#include "planner/spec/presets.h"
#include "quant/file/checkpoint.h"
#include "tests/planner/footprint/models.h"
#include "tests/support/status.h"

namespace blockfit {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr SizeRequest In(Quant quant) { return {.format = {.quant = quant}}; }

// The budget is what Petals' get_block_size returns, and the bytes are bitsandbytes' tensors'.
TEST(Size, Llama2In4BitsMatchesPetalsAndBitsandbytes) {
  ASSERT_OK_AND_ASSIGN(const SizeResult size, SizeOf(PresetWith("llama-2-70b"), In(Quant::kNf4)));
  EXPECT_EQ(size.dtype, Dtype::kFloat16);
  EXPECT_EQ(size.parameters, 68'976'648'192);
  EXPECT_EQ(size.weight_bytes, 36'363'605'184);
  ASSERT_EQ(size.blocks.size(), 80);
  EXPECT_EQ(size.blocks[0],
            (BlockSize{855'654'400, 441'437'660, BlockBudget{459'112'064, 1'728'421'888},
                       BlockCache{2048, 4096, 0, std::nullopt}}));
}

TEST(Size, FollowsPetalsDtypeRule) {
  const std::string config = PresetWith("qwen3-8b", R"("dtype": "torch.float32")");
  ASSERT_OK_AND_ASSIGN(const SizeResult automatic, SizeOf(config));
  EXPECT_EQ(automatic.dtype, Dtype::kBfloat16);
  EXPECT_THAT(automatic.notes, Contains(HasSubstr("float32")));
  ASSERT_OK_AND_ASSIGN(const SizeResult wide,
                       SizeOf(config, {.format = {.dtype = Dtype::kFloat32}}));
  EXPECT_EQ(wide.weight_bytes, 2 * automatic.weight_bytes);
  EXPECT_EQ(wide.blocks[0].budget.value_or(BlockBudget{}).disk,
            automatic.blocks[0].budget.value_or(BlockBudget{}).memory);
  EXPECT_THAT(wide.notes, IsEmpty());
}

TEST(Size, BudgetsRoundHalvesToEvenAsPythonDoes) {
  const Inventory inventory;
  const Footprint footprint{.inventory = &inventory, .quant = Quant::kInt8};
  for (const auto& [parameters, memory] : {std::pair{450, 454}, {750, 758}}) {
    BlockFootprint block;
    block.parameters = parameters;
    ASSERT_OK_AND_ASSIGN(const auto budget, PetalsBudget(footprint, block));
    EXPECT_EQ(budget.value_or(BlockBudget{}).memory, memory);
  }
}

TEST(Size, SaysThatTransformersLeavesExpertsUnquantized) {
  const std::string mixtral = PresetWith("mixtral-8x7b");
  ASSERT_OK_AND_ASSIGN(const SizeResult petals, SizeOf(mixtral, In(Quant::kNf4)));
  ASSERT_OK_AND_ASSIGN(
      const SizeResult loaded,
      SizeOf(mixtral, {.format = {.quant = Quant::kNf4, .quantize_experts = false}}));
  EXPECT_NEAR(petals.blocks[0].bytes, 749e6, 0.5e6);
  EXPECT_NEAR(loaded.blocks[0].bytes, 2840e6, 0.5e6);
  EXPECT_EQ(petals.unquantized_experts_bytes, loaded.weight_bytes);
  EXPECT_THAT(petals.notes, Contains(HasSubstr("transformers 5")));
}

TEST(Size, PredictionLayersStayOutOfTheTotals) {
  ASSERT_OK_AND_ASSIGN(const SizeResult with, SizeOf(PresetWith("deepseek-v3")));
  ASSERT_OK_AND_ASSIGN(const SizeResult without,
                       SizeOf(PresetWith("deepseek-v3", R"("num_nextn_predict_layers": 0)")));
  EXPECT_EQ(with.weight_bytes, without.weight_bytes);
  EXPECT_GT(with.prediction.value_or(PredictionSize{}).bytes, with.blocks.back().bytes);
  EXPECT_FALSE(without.prediction.has_value());
}

TEST(Size, BlocksPartsAndTensorsEachAddUpToTheWhole) {
  for (const Preset& preset : Presets()) {
    for (const Quant quant : {Quant::kAuto, Quant::kInt8, Quant::kFp8}) {
      ASSERT_OK_AND_ASSIGN(const SizeResult size,
                           SizeOf(preset.config, {.format = {.quant = quant}, .tensors = true}));
      int64_t groups = 0;
      int64_t tensors = 0;
      for (const BlockSize& block : size.blocks) groups += block.bytes;
      for (const PartSize& part : size.parts) groups += part.bytes;
      for (const TensorSize& tensor : size.tensors) {
        if (tensor.part == "prediction") continue;
        tensors += tensor.bytes * (tensor.part == "block" ? std::ssize(tensor.blocks) : 1);
      }
      EXPECT_EQ(groups, size.weight_bytes) << preset.name;
      EXPECT_EQ(tensors, size.weight_bytes + size.buffer_bytes) << preset.name;
    }
  }
}

TEST(Size, RefusesRequestsThatMeanNothing) {
  const std::string config = PresetWith("gpt2");
  EXPECT_THAT(SizeOf(config, {.eps = -0.1}), IsBadInput("eps"));
  EXPECT_THAT(SizeOf(config, {.eps = std::numeric_limits<double>::quiet_NaN()}), IsBadInput("eps"));
  EXPECT_THAT(SizeOf(config, {.eps = 1e30}), FailsWith(absl::StatusCode::kOutOfRange, "overflows"));
  EXPECT_THAT(SizeOf(config, {.format = {.dtype = Dtype::kInt8}}), IsBadInput("quant"));
  EXPECT_THAT(SizeOf(config, {.format = {.fp8_transpose = true}}), IsBadInput("fp8"));
}

TEST(ShardBytes, SplitsScalesOnlyAlongTheirOwnAxis) {
  TensorSpec spec{.kind = TensorKind::kLinear, .shape = {8, 100}, .shard_axis = 0};
  const TensorFootprint tensor{.spec = &spec, .format = WeightFormat::Int8()};
  EXPECT_EQ(ShardBytes(tensor, 4).total(), 400 + (4 * 4));
  spec.shard_axis = 1;
  EXPECT_EQ(ShardBytes(tensor, 50).total(), 400 + (8 * 4));
  spec.transposed = true;
  EXPECT_EQ(ShardBytes(tensor, 50).total(), 400 + (50 * 4));
}

// Two blocks of 24 bytes, and 40 bytes beside them.
absl::StatusOr<Model> WithHeaders(std::optional<std::string> config) {
  auto checkpoint = std::make_shared<Checkpoint>();
  const StoredType bf16 = SafetensorsType("BF16").value();
  checkpoint->tensors = {{"model.embed_tokens.weight", bf16, {5, 4}, 40},
                         {"model.layers.0.mlp.up_proj.weight", bf16, {3, 4}, 24},
                         {"model.layers.1.mlp.up_proj.weight", bf16, {3, 4}, 24}};
  ModelFiles files{.name = "folder", .checkpoint = std::move(checkpoint)};
  if (config) files.config = NamedText{"config.json", *std::move(config)};
  return Model::Create(std::move(files));
}

TEST(SizeFromHeaders, AnUnknownFamilyHasExactWeightsAndNoCache) {
  ASSERT_OK_AND_ASSIGN(const Model model, WithHeaders(R"({"model_type": "novel"})"));
  ASSERT_OK_AND_ASSIGN(const SizeResult size, Size(model));
  EXPECT_EQ(size.model_type, "novel");
  EXPECT_EQ(size.weight_bytes, 88);
  EXPECT_EQ(size.parameters, 44);
  ASSERT_EQ(size.blocks.size(), 2);
  EXPECT_EQ(size.blocks[1], (BlockSize{12, 24, std::nullopt, std::nullopt}));
  EXPECT_THAT(size.notes, Contains(HasSubstr("novel")));
  EXPECT_THAT(Size(model, In(Quant::kNf4)), FailsWith(absl::StatusCode::kNotFound, "novel"));
}

TEST(SizeFromHeaders, AnUnknownFamilysCacheIsEstimatedFromStandardKeysOrGiven) {
  ASSERT_OK_AND_ASSIGN(const Model model, WithHeaders(R"({"model_type": "novel", "n_embd": 4,
      "n_head": 2, "multi_query": true})"));
  ASSERT_OK_AND_ASSIGN(const SizeResult size, Size(model));
  EXPECT_TRUE(size.estimated);
  EXPECT_EQ(size.weight_bytes, 88);
  EXPECT_EQ(size.blocks[1].cache, (BlockCache{.elements_per_token = 4, .bytes_per_token = 8}));
  ASSERT_OK_AND_ASSIGN(const SizeResult given, Size(model, {.kv_bytes_per_token = 1000}));
  EXPECT_EQ(given.blocks[1].cache.value_or(BlockCache{}).bytes_per_token, 500);
}

TEST(SizeFromHeaders, AnUnknownSchemeKeepsTheConfigsCache) {
  ASSERT_OK_AND_ASSIGN(const Model model, WithHeaders(PresetWith("llama-3.1-8b", R"(
      "num_hidden_layers": 2, "quantization_config": {"quant_method": "hqq"})")));
  ASSERT_OK_AND_ASSIGN(const SizeResult size, Size(model));
  EXPECT_EQ(size.weight_bytes, 88);
  EXPECT_EQ(size.blocks.at(0).cache.value_or(BlockCache{}).bytes_per_token, 4096);
}

TEST(SizeFromHeaders, AStoredSchemeThatTheFilesBelieIsReported) {
  ASSERT_OK_AND_ASSIGN(const Model model, WithHeaders(PresetWith("llama-3.1-8b", R"(
      "num_hidden_layers": 2, "quantization_config": {"quant_method": "fp8"})")));
  ASSERT_OK_AND_ASSIGN(const SizeResult size, Size(model));
  EXPECT_THAT(size.checkpoint.value_or(CheckpointTally{}).disagreements,
              Contains(HasSubstr("the checkpoint holds 88")));
}

TEST(SizeFromHeaders, ABrokenConfigIsStillAnError) {
  EXPECT_THAT(WithHeaders(PresetWith("llama-3.1-8b", R"("hidden_size": -1)")),
              IsBadInput("hidden_size"));
}

}  // namespace
}  // namespace blockfit
