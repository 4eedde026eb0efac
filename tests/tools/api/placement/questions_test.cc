#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <string_view>
#include <variant>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "boost/json.hpp"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "quant/base/json.h"
#include "tests/support/status.h"
#include "tools/api/calibrate/question.h"
#include "tools/api/environment.h"
#include "tools/api/place/question.h"
#include "tools/api/plan/question.h"
#include "tools/api/search/question.h"
#include "tools/report/document.h"

namespace blockfit {
namespace {

using boost::json::value;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

absl::StatusOr<Answer> Ask(const Question& question, std::string_view request,
                           SourcePolicy policy = {}) {
  ASSIGN_OR_RETURN(const JsonDocument document, JsonDocument::Parse(request, ""));
  Environment environment(policy);
  return question.Ask(document.root(), environment);
}

absl::StatusOr<value> JsonOf(const Question& question, std::string_view request) {
  ASSIGN_OR_RETURN(const Answer answer, Ask(question, request));
  return answer.to_json();
}

bool HasFigures(const report::Document& document) {
  const auto has = [&document]<typename Element>() {
    return std::ranges::any_of(document.elements, [](const auto& element) {
      return std::holds_alternative<Element>(element);
    });
  };
  return has.operator()<report::MemoryBars>() && has.operator()<report::Chart>();
}

constexpr std::string_view kFleet = R"({"fleet": {"version": 1,
    "nodes": [{"name": "n", "count": 2, "gpus": "2xH100"}, {"name": "desk", "gpus": ["l4", "24GiB"]}],
    "models": [{"name": "chat", "model": "Llama-3.1-70B", "context": "8K", "concurrency": 2.0, "replicas": 2},
               {"model": "qwen3-8b", "gpu": "l4", "context": 4096, "launch_arguments": ["--port", "9"]}]}})";

std::string FleetWith(std::string_view from, std::string_view to) {
  return absl::StrReplaceAll(kFleet, {{from, to}});
}

TEST(SearchQuestion, ItsResultsReplanThroughThePlanQuestion) {
  ASSERT_OK_AND_ASSIGN(
      const Answer answer,
      Ask(SearchQuestion(),
          R"({"model": "llama-3.1-70b", "context": "32k", "concurrency": 50, "tpot": "none", "price": ["H100=3,l40s=0.5", "h200=9"]})"));
  const value json = answer.to_json();
  EXPECT_THAT(json.at("note").as_string().c_str(), HasSubstr("memory, not speed"));
  EXPECT_EQ(json.at_pointer("/results/0/gpu"), "l40s");
  ASSERT_EQ(json.at("results").as_array().size(), 3);
  for (const value& result : json.at("results").as_array()) {
    value request = {{"model", "llama-3.1-70b"}, {"context", "32k"}, {"concurrency", 50}};
    for (const auto* key : {"gpu", "gpus", "tp", "pp"}) request.as_object()[key] = result.at(key);
    ASSERT_OK_AND_ASSIGN(const value plan, JsonOf(PlanQuestion(), ToJsonText(request)));
    EXPECT_EQ(plan.at("verdict"), "fits");
    EXPECT_EQ(plan.at("launch"), result.at("launch"));
  }
  EXPECT_TRUE(HasFigures(answer.to_document()));
}

TEST(SearchQuestion, ACountIsWhatIsAvailable) {
  ASSERT_OK_AND_ASSIGN(const Answer answer,
                       Ask(SearchQuestion(), R"({"model": "llama-3.1-405b", "gpu": "4xh100"})"));
  EXPECT_THAT(answer.check_failure, HasSubstr("No set-up"));
  EXPECT_THAT(Ask(SearchQuestion(), R"({"model": "gpt2", "price": "h100:3"})"),
              IsBadInput("h100=2.49"));
  EXPECT_THAT(Ask(SearchQuestion(), R"({"model": "gpt2", "context": "auto"})"),
              IsBadInput("only `plan`"));
}

TEST(PlaceQuestion, APipelineHasItsPartitionAndLinks) {
  ASSERT_OK_AND_ASSIGN(
      const Answer answer,
      Ask(PlaceQuestion(), R"({"model": "llama-3.1-8b", "gpu": "24GiB, 16GiB", "context": 8192})"));
  const value json = answer.to_json();
  EXPECT_EQ(json.at_pointer("/partition/0").as_int64() + json.at_pointer("/partition/1").as_int64(),
            32);
  EXPECT_EQ(json.at_pointer("/launch_environment/CUDA_VISIBLE_DEVICES"), "0,1");
  EXPECT_EQ(json.at_pointer("/link_bytes_per_token/NONE"), 4096 * 2);
  EXPECT_TRUE(HasFigures(answer.to_document()));
}

TEST(PlaceQuestion, UnequalCardsShareOneVendorAndOneDtype) {
  EXPECT_THAT(JsonOf(PlaceQuestion(), R"({"model": "llama-3.1-8b", "gpu": "4090,mi300x"})"),
              IsBadInput("NVIDIA and AMD"));
  ASSERT_OK_AND_ASSIGN(
      const value plan,
      JsonOf(PlaceQuestion(), R"({"model": "llama-3.1-8b", "gpu": "4090,t4", "context": 8192})"));
  EXPECT_THAT(plan.at("launch_line").as_string().c_str(), HasSubstr("--dtype float16"));
}

TEST(PlaceQuestion, APetalsServerJoinsWhereTheSwarmIsWeakest) {
  ASSERT_OK_AND_ASSIGN(const value json,
                       JsonOf(PlaceQuestion(), R"({"model": "llama-2-70b", "gpu": "8GiB",
      "swarm": {"version": 1, "servers": [{"start_block": 0, "end_block": 30, "throughput": 5}]}})"));
  EXPECT_EQ(json.at("start_block"), 30);
  EXPECT_EQ(json.at("num_blocks"), json.at_pointer("/plan/num_blocks"));
  EXPECT_THAT(json.at_pointer("/plan/launch_line").as_string().c_str(),
              AllOf(HasSubstr("--block_indices 30:"), Not(HasSubstr("--num_blocks"))));
}

TEST(PlaceQuestion, SpillsToADeviceMap) {
  ASSERT_OK_AND_ASSIGN(
      const value json,
      JsonOf(PlaceQuestion(),
             R"({"model": "llama-3.1-8b", "gpu": "8GiB", "host_memory": "4GiB", "disk": "1TB"})"));
  EXPECT_EQ(json.at("device_map").at("model.layers.0"), 0);
  EXPECT_EQ(json.at("device_map").at("model.layers.31"), "disk");
}

TEST(PlaceQuestion, RefusesOptionsThatItsFormWouldIgnore) {
  EXPECT_THAT(Ask(PlaceQuestion(), R"({"model": "gpt2", "disk": "1TB", "tp": 2})"),
              IsBadInput("--tp does not apply"));
  EXPECT_THAT(Ask(PlaceQuestion(), R"({"model": "gpt2", "gpu": "l4", "num_blocks": 2})"),
              IsBadInput("--num-blocks does not apply"));
  EXPECT_THAT(Ask(PlaceQuestion(), R"({"gpu": "l4"})"), IsBadInput("give a MODEL"));
  EXPECT_THAT(Ask(PlaceQuestion(), R"({"fleet": {}, "reorder": true})"),
              IsBadInput("--reorder does not apply to a fleet"));
  EXPECT_THAT(Ask(PlaceQuestion(), R"({"model": "gpt2", "engine": "Petals", "tp": 2})"),
              IsBadInput("--tp does not apply to a Petals server"));
}

TEST(PlaceQuestion, ItsHelpGivesEachFormsOwnOptionsAHeading) {
  const Question question = PlaceQuestion();
  const auto heading = [&question](std::string_view name) {
    return std::string(std::ranges::find(question.options(), name, &OptionSpec::name)->heading);
  };
  EXPECT_THAT(heading("reorder"), HasSubstr("pipeline"));
  EXPECT_THAT(heading("num_blocks"), HasSubstr("swarm"));
  EXPECT_THAT(heading("disk"), HasSubstr("Spilling"));
  EXPECT_EQ(heading("context"), "");
}

// The stand-in has the driver's name, so once it is loaded, `local` finds its two cards: an H200,
// which CUDA lists first, and an RTX 4090, which nvidia-smi does.
class LocalGpus : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(dlopen("tests/cuda/libfake_driver.so", RTLD_NOW), nullptr); }
  void TearDown() override { unsetenv("CUDA_VISIBLE_DEVICES"); }  // NOLINT(concurrency-mt-unsafe)
};

TEST_F(LocalGpus, AreSearchedEachWithItsCount) {
  ASSERT_OK_AND_ASSIGN(
      const value json,
      JsonOf(SearchQuestion(), R"({"model": "qwen3-32b", "gpu": "local", "price": "h200=4"})"));
  EXPECT_EQ(json.at_pointer("/results/0/gpu"), "h200");
  EXPECT_EQ(json.at_pointer("/results/0/price"), 4.0);
  EXPECT_EQ(json.at_pointer("/excluded/0/reason"), "nothing fits within 1 GPU");
  EXPECT_OK(Ask(SearchQuestion(), R"({"model": "qwen3-32b", "price": "local=1"})"));
}

TEST_F(LocalGpus, ArePinnedAsNvidiaSmiNumbersThem) {
  constexpr std::string_view kRequest = R"({"model": "qwen3-32b", "gpu": "local"})";
  ASSERT_OK_AND_ASSIGN(value json, JsonOf(PlaceQuestion(), kRequest));
  EXPECT_EQ(json.at_pointer("/ranks/0/gpu"), "rtx-4090");
  EXPECT_EQ(json.at_pointer("/launch_environment/CUDA_VISIBLE_DEVICES"), "0,1");
  setenv("CUDA_VISIBLE_DEVICES", "5,2", 1);  // NOLINT(concurrency-mt-unsafe)
  ASSERT_OK_AND_ASSIGN(json, JsonOf(PlaceQuestion(), kRequest));
  EXPECT_EQ(json.at_pointer("/launch_environment/CUDA_VISIBLE_DEVICES"), "2,5");
}

TEST_F(LocalGpus, ServeInFleetsSwarmsAndSpills) {
  constexpr std::string_view kLocalFleet = R"({"fleet": {"version": 1,
      "nodes": [{"name": "here", "gpus": "local"}],
      "models": [{"model": "qwen3-0.6b", "gpu": "h200"}, {"model": "llama-3.2-1b", "gpu": "local"}]}})";
  ASSERT_OK_AND_ASSIGN(const value json, JsonOf(PlaceQuestion(), kLocalFleet));
  EXPECT_EQ(json.at("verdict"), "fits");
  EXPECT_EQ(json.at_pointer("/replicas/0/ranks/0/device"), 1);
  EXPECT_THAT(Ask(PlaceQuestion(), kLocalFleet, SourcePolicy::Sealed()),
              FailsWith(absl::StatusCode::kPermissionDenied, "nodes[0].gpus"));
  EXPECT_THAT(
      Ask(PlaceQuestion(), R"({"model": "llama-2-70b", "gpu": "local", "engine": "petals"})"),
      IsBadInput("differs by more than half"));
  EXPECT_OK(Ask(PlaceQuestion(), R"({"model": "llama-2-70b", "gpu": "local", "disk": "1TB"})"));
}

TEST(PlaceQuestion, AnAnswerWithoutAPlanStillNamesDefaultedDimensions) {
  const std::string model = R"("model": {"model_type": "llama", "hidden_size": 4096})";
  for (const auto& [question, request] :
       {std::pair(SearchQuestion(), "{" + model + R"(, "gpu": "1x1GiB"})"),
        std::pair(PlaceQuestion(), "{" + model + R"(, "engine": "petals", "num_blocks": 2})"),
        std::pair(PlaceQuestion(), "{" + model + R"(, "disk": "1TB", "host_memory": "8GiB"})"),
        std::pair(PlaceQuestion(), FleetWith(R"("model": "qwen3-8b", "gpu": "l4", "context": 4096)",
                                             model + R"(, "name": "bare")"))}) {
    ASSERT_OK_AND_ASSIGN(const value json, JsonOf(question, request));
    EXPECT_THAT(ToJsonText(json.at("assumptions")), HasSubstr("num_hidden_layers"));
  }
}

TEST(FleetFile, GivesRayPlacementGroupsAndCommands) {
  ASSERT_OK_AND_ASSIGN(const Answer answer, Ask(PlaceQuestion(), kFleet));
  const value json = answer.to_json();
  EXPECT_EQ(answer.check_failure, "");
  EXPECT_EQ(json.at_pointer("/replicas/1/placement_group"),
            boost::json::parse(R"({"bundles": [{"GPU": 1}, {"GPU": 1}], "strategy": "PACK",
      "bundle_label_selector": [{"blockfit-pool": "n-1"}, {"blockfit-pool": "n-1"}]})"));
  EXPECT_EQ(json.at_pointer("/replicas/2/placement_group/bundle_label_selector/0/blockfit-pool"),
            "desk-l4");
  EXPECT_THAT(json.at_pointer("/replicas/2/commands/0/launch_line").as_string().c_str(),
              testing::EndsWith("--port 9"));
  EXPECT_TRUE(HasFigures(answer.to_document()));
}

TEST(FleetFile, ANameCannotLeaveItsShellComment) {
  ASSERT_OK_AND_ASSIGN(const Answer answer,
                       Ask(PlaceQuestion(), FleetWith("desk", "desk\\nreboot")));
  for (const report::Element& element : answer.to_document().elements) {
    if (const auto* code = std::get_if<report::Code>(&element)) {
      EXPECT_THAT(code->text, AllOf(HasSubstr("reboot"), Not(HasSubstr("\nreboot"))));
    }
  }
}

TEST(FleetFile, ItsReportHidesSecretsThatItsJsonKeeps) {
  ASSERT_OK_AND_ASSIGN(
      const Answer answer,
      Ask(PlaceQuestion(), FleetWith(R"("--port", "9")", R"("--api-key", "sk-PLANTED")")));
  EXPECT_THAT(ToJsonText(value(answer.to_json()).at_pointer("/replicas/2/commands/0/launch")),
              HasSubstr("sk-PLANTED"));
  std::string shown;
  for (const report::Element& element : answer.to_document().elements) {
    if (const auto* code = std::get_if<report::Code>(&element)) shown += code->text;
  }
  EXPECT_THAT(shown, AllOf(HasSubstr("--api-key"), Not(HasSubstr("PLANTED"))));
}

TEST(FleetFile, NamesWhatIsWrong) {
  EXPECT_THAT(Ask(PlaceQuestion(), FleetWith("4096", "\"32.000\"")), IsBadInput("ambiguous"));
  EXPECT_THAT(Ask(PlaceQuestion(), FleetWith("\"replicas\": 2", "\"replicas\": 3"))->check_failure,
              HasSubstr("'chat' lacks 1 of 3 replicas"));
  EXPECT_THAT(Ask(PlaceQuestion(), FleetWith("concurrency", "concurency")).status().message(),
              HasSubstr("concurrency"));
  EXPECT_THAT(Ask(PlaceQuestion(), FleetWith("2xH100", "2xH1000")).status().message(),
              HasSubstr("nodes[0].gpus"));
  EXPECT_THAT(
      Ask(PlaceQuestion(), FleetWith("\"count\": 2", "\"count\": 40000")).status().message(),
      HasSubstr("65,536 GPUs"));
  EXPECT_THAT(Ask(PlaceQuestion(), FleetWith("desk", " ")), IsBadInput("nodes[1].name"));
  EXPECT_THAT(Ask(PlaceQuestion(), FleetWith(R"("version": 1)", R"("version": 2, "racks": [])"))
                  .status()
                  .message(),
              AllOf(HasSubstr("version"), Not(HasSubstr("racks"))));
  const std::string wordy = absl::StrReplaceAll(
      kFleet, {{R"("count": 2)", R"("count": 20000)"}, {"--port", std::string(4096, 'x')}});
  EXPECT_THAT(Ask(PlaceQuestion(), wordy).status().message(),
              HasSubstr("launch arguments are limited"));
  EXPECT_EQ(Ask(PlaceQuestion(), FleetWith("qwen3-8b", "./config.json"), SourcePolicy::Sealed())
                .status()
                .code(),
            absl::StatusCode::kPermissionDenied);
}

TEST(CalibrateQuestion, WritesAProfileThatPlanUses) {
  const std::string path = testing::TempDir() + "/profile.json";
  const std::string request = absl::StrCat(
      R"({"model": "llama-3.1-8b", "gpu": "h100", "engine": "vllm@0.19", "utilization": 0.95,
      "log": {"text": "Maximum concurrency for 8,192 tokens per request: 55.00x"}, "output": ")",
      path, "\"}");
  ASSERT_OK_AND_ASSIGN(const Answer answer, Ask(CalibrateQuestion(), request));
  EXPECT_EQ(value(answer.to_json()).at_pointer("/terms/max_concurrency/observed"), 55.0);
  EXPECT_TRUE(HasFigures(answer.to_document()));
  ASSERT_OK_AND_ASSIGN(
      const value plan,
      JsonOf(
          PlanQuestion(),
          absl::StrCat(
              R"({"model": "llama-3.1-8b", "gpu": "h100", "context": 4096, "utilization": 0.95, "profile": ")",
              path, "\"}")));
  EXPECT_NEAR(plan.at("max_concurrency").as_double(), 110, 0.01);
  EXPECT_EQ(plan.at_pointer("/settings/engine"), "vllm@0.19.0");
  EXPECT_THAT(ToJsonText(plan.at("assumptions")), HasSubstr("a profile from a log"));
  for (const auto& [other, cause] :
       {std::pair(R"("model": "qwen3-8b", "gpu": "h100")", "another model"),
        std::pair(R"("model": "llama-3.1-8b", "gpu": "l40s")", "not l40s"),
        std::pair(R"("model": "llama-3.1-8b", "gpu": "h100", "engine": "sglang")", "not sglang")}) {
    EXPECT_THAT(Ask(PlanQuestion(), absl::StrCat("{", other, R"(, "profile": ")", path, "\"}")),
                IsBadInput(cause));
  }
  EXPECT_THAT(Ask(CalibrateQuestion(), request),
              FailsWith(absl::StatusCode::kAlreadyExists, "--force"));
}

}  // namespace
}  // namespace blockfit
