// Already-quantized models.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "planner/footprint/size.h"
#include "planner/model/model.h"
#include "quant/base/file.h"
#include "quant/base/json.h"
#include "tests/planner/footprint/models.h"
#include "tests/support/status.h"

namespace blockfit {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;

constexpr auto kUnimplemented = absl::StatusCode::kUnimplemented;

std::string Quantized(std::string_view preset, std::string_view settings) {
  return PresetWith(preset, absl::StrCat(R"("quantization_config": )", settings));
}

void ExpectRecordedBytes(const JsonNode& record, ModelFiles files, Quant quant = Quant::kAuto) {
  ASSERT_OK_AND_ASSIGN(const Model model, Model::Create(std::move(files)));
  ASSERT_OK_AND_ASSIGN(const SizeResult size, Size(model, {.format = {.quant = quant}}));
  ASSERT_EQ(size.blocks.size(), record["block_bytes"].size());
  int64_t other = size.weight_bytes;
  for (size_t i = 0; i < size.blocks.size(); ++i) {
    EXPECT_THAT(record["block_bytes"][i].Int(), IsOkAndHolds(size.blocks[i].bytes));
    other -= size.blocks[i].bytes;
  }
  EXPECT_THAT(record["other_bytes"].Int(), IsOkAndHolds(other));
}

// tools/workshop/reference/stored/make_fixtures.py had each library write these checkpoints.
TEST(Stored, BytesEqualThoseOfTheFilesThatEachLibraryWrites) {
  ASSERT_OK_AND_ASSIGN(const std::string text,
                       ReadFile("tests/planner/footprint/testdata/stored.json"));
  ASSERT_OK_AND_ASSIGN(const JsonDocument document, JsonDocument::Parse(text, "stored.json"));
  ASSERT_OK_AND_ASSIGN(const auto records, document.root().Members());
  ASSERT_GE(records.size(), 77);
  for (const auto& [name, record] : records) {
    SCOPED_TRACE(name);
    ModelFiles files{.config = NamedText{"config.json", record["config"].Serialize()}};
    ExpectRecordedBytes(record, files);
    if (!record["hf_quant_config"].present()) continue;
    files.quant_config = NamedText{"hf_quant_config.json", record["hf_quant_config"].Serialize()};
    ExpectRecordedBytes(record, files);
  }
}

// Each of these files was written with its library's default settings.
TEST(WhatIf, EqualsTheFileThatTheUsualRecipeWrites) {
  ASSERT_OK_AND_ASSIGN(const std::string text,
                       ReadFile("tests/planner/footprint/testdata/stored.json"));
  ASSERT_OK_AND_ASSIGN(const JsonDocument document, JsonDocument::Parse(text, "stored.json"));
  for (const auto& [name, quant] : {std::pair("awq-gemm-g128", Quant::kAwq),
                                    {"gptq-4-g128", Quant::kGptq},
                                    {"fp8-block", Quant::kFp8Block},
                                    {"fp8-moe", Quant::kFp8Block},
                                    {"modelopt-NVFP4_DEFAULT", Quant::kNvfp4},
                                    {"modelopt-moe", Quant::kNvfp4},
                                    {"ct-MXFP4", Quant::kMxfp4}}) {
    SCOPED_TRACE(name);
    const JsonNode record = document.root()[name];
    ExpectRecordedBytes(record, {.config = NamedText{"config.json", record["config"].Serialize()}},
                        quant);
  }
}

TEST(WhatIf, Mxfp4TakesOnlyTheExpertsOfAModelThatHasThem) {
  // The total_size in openai/gpt-oss-20b's model.safetensors.index.json.
  EXPECT_EQ(SizeOf(PresetWith("gpt-oss-20b"), {.format = {.quant = Quant::kMxfp4}})->weight_bytes,
            13'761'264'768);
  EXPECT_THAT(SizeOf(PresetWith("qwen3-8b"), {.format = {.quant = Quant::kInt8Experts}}),
              IsBadInput("needs a model with experts"));
}

TEST(Stored, AMeanRateLiesBetweenItsNeighboursAndSaysSo) {
  const auto at = [](std::string_view bits) {
    return SizeOf(
        Quantized("llama-3.1-8b", absl::StrCat(R"({"quant_method": "exl3", "bits": )", bits, "}")));
  };
  ASSERT_OK_AND_ASSIGN(const SizeResult mean, at("3.25"));
  EXPECT_EQ(4 * mean.weight_bytes, 3 * at("3")->weight_bytes + at("4.0")->weight_bytes);
  EXPECT_EQ(mean.quant, "trellis3.25");
  EXPECT_THAT(mean.notes, Contains(HasSubstr("only as a mean")));
  EXPECT_THAT(at("9"), IsBadInput("bits is 9"));
}

TEST(Stored, WhatModelOptLeftOfAnFp8ModelIsStillFp8) {
  ASSERT_OK_AND_ASSIGN(const SizeResult original, SizeOf(PresetWith("deepseek-v3")));
  ASSERT_OK_AND_ASSIGN(const SizeResult mixed, SizeOf(Quantized("deepseek-v3", R"({
      "quant_method": "fp8", "weight_block_size": [128, 128], "quant_algo": "MIXED_PRECISION",
      "quantized_layers": {"model.layers.5.mlp.experts": {"quant_algo": "NVFP4"}},
      "ignore": ["*.self_attn.*"]})")));
  EXPECT_EQ(mixed.quant, "fp8-block128x128+nvfp4");
  EXPECT_EQ(mixed.blocks[4].bytes, original.blocks[4].bytes);
  EXPECT_LT(mixed.blocks[5].bytes, original.blocks[5].bytes);
}

TEST(Stored, MlxNamesItsStackedExpertsInItsOwnWay) {
  ASSERT_OK_AND_ASSIGN(const SizeResult size, SizeOf(PresetWith("mixtral-8x7b", R"("quantization": {
      "bits": 4, "group_size": 64,
      "model.layers.1.block_sparse_moe.switch_mlp.down_proj": {"bits": 8, "group_size": 64}})")));
  EXPECT_EQ(size.blocks[1].bytes - size.blocks[0].bytes, 8 * 4096 * 14336 / 2);
}

TEST(Stored, Mxfp4EqualsThePublishedCheckpoint) {
  ASSERT_OK_AND_ASSIGN(const SizeResult size, SizeOf(PresetWith("gpt-oss-20b")));
  EXPECT_EQ(size.quant, "mxfp4");
  // The total_size in openai/gpt-oss-20b's model.safetensors.index.json.
  EXPECT_EQ(size.weight_bytes, 13'761'264'768);
  EXPECT_EQ(size.blocks[0].budget, std::nullopt);
}

TEST(Stored, ASideFileAloneDeclaresTheSchemeAndTheCacheDtype) {
  ASSERT_OK_AND_ASSIGN(
      const Model model,
      Model::Create({.config = NamedText{"config.json", PresetWith("llama-3.1-8b")},
                     .quant_config = NamedText{"hf_quant_config.json", R"({"quantization":
                         {"quant_algo": "FP8", "kv_cache_quant_algo": "FP8"}})"}}));
  ASSERT_OK_AND_ASSIGN(const SizeResult size, Size(model));
  EXPECT_EQ(size.quant, "fp8-tensor");
  EXPECT_EQ(size.kv_dtype, Dtype::kFloat8E4M3);
  EXPECT_EQ(size.blocks[0].cache.value_or(BlockCache{}).bytes_per_token, 2 * 8 * 128);
}

TEST(Stored, OnlyTheCacheMayBeQuantized) {
  ASSERT_OK_AND_ASSIGN(const SizeResult size, SizeOf(Quantized("qwen3-8b", R"({"quantization":
      {"quant_algo": null, "kv_cache_quant_algo": "FP8"}})")));
  EXPECT_EQ(size.kv_dtype, Dtype::kFloat8E4M3);
  EXPECT_EQ(size.weight_bytes, 2 * size.parameters.value_or(0));
}

TEST(Stored, ADtypeThatNamesTheCodesDoesNotShrinkTheEmbeddings) {
  ASSERT_OK_AND_ASSIGN(const SizeResult size, SizeOf(PresetWith("qwen3-8b", R"(
      "dtype": "float8_e4m3fn", "quantization_config": {"quant_method": "fp8"})")));
  EXPECT_EQ(size.parts.at(0).bytes, 2 * size.parts.at(0).parameters.value_or(0));
}

TEST(Stored, AnIgnoreListMayNameOneExpert) {
  const auto bytes_ignoring = [](std::string_view modules) {
    return SizeOf(Quantized("qwen3-30b-a3b", absl::StrCat(R"({"quant_method": "fp8",
        "ignored_layers": [)",
                                                          modules, "]}")));
  };
  ASSERT_OK_AND_ASSIGN(const SizeResult all, bytes_ignoring(""));
  ASSERT_OK_AND_ASSIGN(const SizeResult most,
                       bytes_ignoring(R"("model.layers.2.mlp.experts.77.up_proj")"));
  // One more byte a value, and no scale.
  EXPECT_EQ(most.blocks[2].bytes - all.blocks[2].bytes, (768 * 2048) - 4);
  EXPECT_EQ(most.weight_bytes - all.weight_bytes, (768 * 2048) - 4);
  EXPECT_EQ(most.parameters, all.parameters);
}

TEST(Stored, APatternThatIsSlowOnEachModuleMeetsTheLimit) {
  EXPECT_THAT(SizeOf(Quantized("deepseek-v3", R"({"quant_method": "fp8",
                  "ignored_layers": ["(.*)(.*)experts.9999"]})")),
              IsBadInput("limit"));
}

TEST(Stored, GptqOverridesApplyInOrder) {
  ASSERT_OK_AND_ASSIGN(const SizeResult size, SizeOf(Quantized("llama-3.1-8b", R"({
      "quant_method": "gptq", "bits": 4, "group_size": 128,
      "dynamic": {"-:model\\.layers\\.0\\.": {}, "+:.*\\.[01]\\.": {"bits": 8}}})")));
  EXPECT_EQ(size.quant, "gptq8-g128+gptq4-g128");
  EXPECT_EQ(size.blocks[0].bytes, 2 * size.blocks[0].parameters.value_or(0));
  EXPECT_GT(size.blocks[1].bytes, size.blocks[1].parameters);
  EXPECT_LT(size.blocks[2].bytes, size.blocks[2].parameters);
}

TEST(Stored, RequantizingStartsFromTheUnquantizedShapesAndSaysSo) {
  const SizeRequest nf4{.format = {.quant = Quant::kNf4}};
  ASSERT_OK_AND_ASSIGN(const SizeResult plain, SizeOf(PresetWith("qwen3-8b"), nf4));
  ASSERT_OK_AND_ASSIGN(const SizeResult again,
                       SizeOf(Quantized("qwen3-8b", R"({"quant_method": "hqq"})"), nf4));
  EXPECT_EQ(again.weight_bytes, plain.weight_bytes);
  EXPECT_THAT(again.notes, Contains(HasSubstr("unquantized shapes")));
}

TEST(Stored, WhatIsNotModelledIsRefusedByName) {
  for (const auto& [settings, named] : {
           std::pair{R"({"quant_method": "hqq"})", "quant_method is \"hqq\""},
           {R"({"bits": 4, "group_size": 64})", "quant_method"},
           {R"({"quant_method": "awq", "version": "marlin"})", "version"},
           {R"({"quant_method": "gptq", "bits": 4, "checkpoint_format": "bitblas"})", "bitblas"},
           {R"({"quant_algo": "W4A16_AWQ"})", "W4A16_AWQ"},
           {R"({"quant_method": "compressed-tensors",
                "sparsity_config": {"format": "sparse-24-bitmask"}})",
            "sparsity_config.format"},
       }) {
    EXPECT_THAT(SizeOf(Quantized("qwen3-8b", settings)), FailsWith(kUnimplemented, named));
  }
  // MLX's key.
  EXPECT_THAT(SizeOf(PresetWith("qwen3-8b", R"("quantization": {"bits": 4})")),
              FailsWith(kUnimplemented, "quantization.quant_method"));
}

TEST(Stored, ADtypeOfCodesWithoutASchemeIsNotGuessedAt) {
  const std::string config = PresetWith("qwen3-8b", R"("dtype": "float8_e4m3fn")");
  EXPECT_THAT(SizeOf(config), FailsWith(kUnimplemented, "dtype is float8_e4m3fn"));
  ASSERT_OK_AND_ASSIGN(const SizeResult plain, SizeOf(config, {.format = {.quant = Quant::kNone}}));
  EXPECT_EQ(plain.weight_bytes, 2 * 8'190'735'360);
}

TEST(Stored, MalformedSettingsNameTheKey) {
  for (const auto& [settings, named] : {
           std::pair{R"("fp8")", "quantization_config"},
           {R"({"quant_method": "awq", "group_size": 0})", "group_size"},
           {R"({"quant_method": "gptq", "bits": 64})", "bits"},
           {R"({"quant_method": "fp8", "weight_block_size": [128]})", "weight_block_size"},
           {R"({"quant_method": "fp8", "ignored_layers": ["(a"]})", "ignored_layers[0]"},
           {R"({"quant_method": "bitsandbytes"})", "load_in_4bit"},
       }) {
    EXPECT_THAT(SizeOf(Quantized("qwen3-8b", settings)), IsBadInput(named));
  }
}

}  // namespace
}  // namespace blockfit
