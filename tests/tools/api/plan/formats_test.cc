// Plans in what-if formats and foreign ones, and of models that no family describes.

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "boost/json.hpp"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "planner/checkpoint/tensor_finder.h"
#include "planner/model/model.h"
#include "planner/spec/presets.h"
#include "quant/base/json.h"
#include "tests/support/status.h"
#include "tests/tools/api/plan/ask.h"

namespace blockfit {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

// A folder with a preset's tensors, as a file that is mostly a hole, and its config with `changes`.
std::string CheckpointOf(std::string_view preset, std::string_view name, std::string_view changes) {
  const std::string_view config = FindPreset(preset).value_or(Preset{}).config;
  const Model model = Model::FromConfig(config).value();
  boost::json::object header;
  int64_t end = 0;
  ForEachSpec(**model.inventory(), [&](const std::string& prefix, const TensorSpec& tensor) {
    for (int64_t copy = 0; copy < tensor.count; ++copy) {
      const int64_t start = end;
      end += 2 * tensor.elements() / tensor.count;
      header[StoredName(prefix, tensor, copy)] = {
          {"dtype", "BF16"},
          {"shape", boost::json::array(tensor.shape.begin(), tensor.shape.end())},
          {"data_offsets", {start, end}}};
    }
  });
  const std::filesystem::path folder = std::filesystem::path(::testing::TempDir()) / name;
  std::filesystem::create_directories(folder);
  std::ofstream(folder / "config.json")
      << config.substr(0, config.rfind('}')) << "," << changes << "}";
  const std::string text = ToJsonText(header);
  const uint64_t length = text.size();
  std::ofstream(folder / "model.safetensors")
          .write(reinterpret_cast<const char*>(&length), sizeof(length))
      << text;
  std::filesystem::resize_file(folder / "model.safetensors", sizeof(length) + length + end);
  return folder;
}

double RankFigure(const boost::json::object& plan, std::string_view key) {
  return plan.at("ranks").at(0).at(key).to_number<double>();
}

TEST(WhatIfTest, FourBitsComeBeforeFourTimesTheCards) {
  const boost::json::array suggestions =
      Json("llama-3.3-70b --gpu 2x3090 --context 4K").at("suggestions").as_array();
  EXPECT_THAT(ToJsonText(suggestions.at(0).at("flags")), StartsWith(R"(["--quant","awq")"));
  EXPECT_EQ(suggestions.back().at("change"), "Use 8 GPUs: TP 8");
}

TEST(WhatIfTest, ItIsLaunchedFromAnotherCheckpointUnlessTheEngineQuantizes) {
  EXPECT_THAT(Launch("qwen3-8b --gpu h100 --quant awq"), StartsWith("vllm serve MODEL "));
  const std::string online = Launch("qwen3-8b --gpu h100 --quantization fp8_per_block");
  EXPECT_THAT(online, StartsWith("vllm serve Qwen/Qwen3-8B "));
  EXPECT_THAT(online, HasSubstr("--quantization fp8_per_block"));
  EXPECT_THAT(Launch("qwen3-30b-a3b --gpu h100 --quant int8-experts"),
              HasSubstr("--quantization experts_int8"));
}

TEST(WhatIfTest, TheEnginesRulesForTheFormatApply) {
  // 29,568 channels are 231 groups of 128.
  EXPECT_THAT(Ask("qwen2.5-72b --gpu 2xh100 --quant awq"), IsBadInput("blocks of 128"));
  EXPECT_THAT(Ask("qwen3-235b-a22b --gpu 8xh100 --quant fp8-block --engine vllm@0.19"),
              IsBadInput("blocks of 128"));
  EXPECT_THAT(Ask("qwen3-8b --gpu t4 --quant nvfp4").status().message(),
              HasSubstr("compute capability 8.0"));
  EXPECT_THAT(Ask("llama-2-7b --gpu t4 --engine petals --quant gptq"), IsBadInput("no gptq"));
}

TEST(WhatIfTest, AnExpertsSliceThatCutsItsGroupsTakesSmallerOnes) {
  // 96 channels a rank take groups of 32, which have four times the scales and zero points.
  const auto weights = [](std::string_view flags) {
    return RankFigure(Json(absl::StrCat("qwen3-30b-a3b --gpu 8xh100 --quant awq", flags)),
                      "weight_bytes");
  };
  constexpr double kGroups = 48.0 * 128 * 3 * 2048 * 96 / 128;
  EXPECT_NEAR(weights("") - weights(" --expert-parallel"), 3 * kGroups * 2.5, 1e6);
}

TEST(StoredFormatTest, WeightsThatTheEngineWouldNotLoadNeverFit) {
  const auto plan = [](std::string_view scheme) {
    return Json(
        absl::StrCat("qwen3-8b --gpu h100 --hf-overrides {\"quantization_config\":", scheme, "}"));
  };
  const boost::json::object foreign = plan(R"({"quant_method":"exl3","bits":4})");
  EXPECT_EQ(foreign.at("verdict"), "no");
  EXPECT_THAT(ToJsonText(foreign.at("warnings")), HasSubstr("no built-in support"));
  const boost::json::object unnamed = plan(R"({"quant_algo":"FP8"})");
  EXPECT_EQ(unnamed.at("verdict"), "tight");
  EXPECT_THAT(ToJsonText(unnamed.at("warnings")), HasSubstr("no quant_method"));
  EXPECT_EQ(plan(R"({"quant_algo":"FP8","quant_method":"modelopt"})").at("verdict"), "fits");
}

TEST(EstimateTest, AKnownModelUnderAnotherNameIsPlannedMuchAsItself) {
  for (const std::string_view preset : {"llama-3.1-8b", "qwen3-0.6b", "qwen3-30b-a3b"}) {
    const std::string folder = CheckpointOf(preset, preset, R"("model_type": "novel")");
    for (const std::string_view layout : {" --gpu 2xh200", " --gpu 2xh200 --pp 2"}) {
      SCOPED_TRACE(absl::StrCat(preset, layout));
      const boost::json::object exact = Json(absl::StrCat(preset, layout, " --context 8K"));
      const boost::json::object estimate = Json(absl::StrCat(folder, layout, " --context 8K"));
      EXPECT_EQ(exact.at("estimated"), false);
      EXPECT_EQ(estimate.at("estimated"), true);
      EXPECT_NEAR(RankFigure(estimate, "weight_bytes"), RankFigure(exact, "weight_bytes"), 64e6);
      EXPECT_EQ(estimate.at("cache").at("page_bytes"), exact.at("cache").at("page_bytes"));
    }
  }
}

TEST(EstimateTest, ItPassesACheckOnlyIfAllowed) {
  const std::string line =
      CheckpointOf("qwen3-0.6b", "check", R"("model_type": "novel")") + " --gpu h100";
  EXPECT_THAT(Ask(line)->check_failure, StartsWith("Fits, by an estimate"));
  EXPECT_EQ(Ask(line + " --allow-estimate")->check_failure, "");
  EXPECT_THAT(Ask(line + " --allow-estimate --concurrency 9000")->check_failure,
              StartsWith("Does not fit"));
  EXPECT_THAT(Ask(line + " --quant awq"), IsBadInput("only from its headers"));
}

TEST(EstimateTest, TheCacheMayBeGivenWhereTheConfigDoesNotTell) {
  const std::string line = CheckpointOf("qwen3-0.6b", "headless",
                                        R"("model_type": "novel", "num_attention_heads": null)") +
                           " --gpu h100";
  EXPECT_THAT(Ask(line), IsBadInput("--kv-bytes-per-token"));
  const auto page = [](const std::string& words) {
    return Json(words).at("cache").at("page_bytes");
  };
  // 28 layers of 8 heads, each with 128 keys and 128 values.
  EXPECT_EQ(page(line + " --kv-bytes-per-token 114688"), page("qwen3-0.6b --gpu h100"));
  EXPECT_EQ(page(line + " --kv-bytes-per-token 224KiB --kv-dtype fp8"),
            page("qwen3-0.6b --gpu h100"));
  EXPECT_THAT(Ask(line + " --kv-bytes-per-token 0"), IsBadInput("from 1 byte"));
  EXPECT_THAT(Ask("qwen3-0.6b --gpu h100 --kv-bytes-per-token 4096"), IsBadInput("is known"));
}

TEST(EstimateTest, AnUnknownSchemeKeepsTheFamilysCache) {
  const boost::json::object plan = Json(
      CheckpointOf("qwen3-0.6b", "scheme", R"("quantization_config": {"quant_method": "novel"})") +
      " --gpu h100");
  EXPECT_EQ(plan.at("estimated"), true);
  EXPECT_EQ(plan.at("users"), Json("qwen3-0.6b --gpu h100").at("users"));
}

}  // namespace
}  // namespace blockfit
