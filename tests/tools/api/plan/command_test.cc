// Serve lines as people keep them: in scripts, behind `docker run`, in config files and in
// requests.

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "boost/json.hpp"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "quant/base/file.h"
#include "tests/support/status.h"
#include "tests/tools/api/plan/ask.h"
#include "tools/api/command_line/shell.h"

namespace blockfit {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

absl::StatusOr<boost::json::object> AskJson(const boost::json::object& request) {
  Environment environment(SourcePolicy::Sealed());
  const JsonDocument document(request, "");
  ASSIGN_OR_RETURN(const Answer answer, PlanQuestion().Ask(document.root(), environment));
  return answer.to_json();
}

absl::StatusOr<boost::json::object> AskCommand(std::string_view command) {
  return AskJson({{"gpu", "h100"}, {"command", command}});
}

std::string ConfigFile(std::string_view text) {
  static int count = 0;
  std::string path = absl::StrCat(testing::TempDir(), "serve", count++, ".yaml");
  EXPECT_OK(WriteFile(path, text));
  return path;
}

// The words are those that dash gives for the same script.
TEST(ShellTest, SplitsAsAShellDoes) {
  const auto home = [](const std::string& name) {
    return name == "HOME" ? std::optional<std::string>("/h") : std::nullopt;
  };
  ASSERT_OK_AND_ASSIGN(const auto commands, SplitScript(R"(A='x  y'; B=$A # a comment
run $B "$B" '' a\ b "\"\q" ~/m ${N:-4} '{"k": "$v"}' a#b \
  2>&1 >log | tee out &)",
                                                        home));
  EXPECT_THAT(commands, ElementsAre(ElementsAre("A=x  y"), ElementsAre("B=x  y"),
                                    ElementsAre("run", "x", "y", "x  y", "", "a b", "\"\\q", "/h/m",
                                                "4", R"({"k": "$v"})", "a#b"),
                                    ElementsAre("tee", "out")));
  for (const char* script : {"a 'b", "a \"b", "a `b`", "a \"$(b)\"", "a ${b", "a ${b%c}"}) {
    EXPECT_THAT(SplitScript(script, home), IsBadInput("not one plain command")) << script;
  }
  EXPECT_THAT(SplitScript("a $B", home), IsBadInput("$B, which is not set"));
  std::string doubling = "A=x;";
  for (int i = 0; i < 40; ++i) doubling += R"(A="$A$A";)";
  EXPECT_THAT(SplitScript(doubling, home), IsBadInput("past the limit"));
}

TEST(CommandTest, AScriptThatComputesItsCommandIsRefused) {
  for (const char* start : {"N=1; if [ -f big ]; then N=2; fi", "N=1; source ./env.sh",
                            "N=1; [ -f big ] && N=2", "N=1; declare N=2"}) {
    EXPECT_THAT(AskCommand(absl::StrCat(start, "\nvllm serve qwen3-8b -tp $N")),
                IsBadInput("not one plain command"))
        << start;
  }
  EXPECT_OK(AskCommand("source .venv/bin/activate && vllm serve qwen3-8b"));
}

TEST(CommandTest, AContainerHasOnlyTheGpusThatItIsShown) {
  const auto ask = [](const char* gpus) {
    return AskCommand(absl::StrCat("docker run --gpus ", gpus, " vllm/vllm-openai qwen3-8b -tp 4"));
  };
  for (const char* gpus :
       {"2", "count=2", R"('"device=0,3"')", "'device=0,3,capabilities=compute,utility'"})
    EXPECT_THAT(ask(gpus), IsBadInput("shows 2")) << gpus;
  for (const char* gpus : {"4", "all", "device=all", R"('"device=4,5,6,7"')"})
    EXPECT_OK(ask(gpus)) << gpus;
}

TEST(CommandTest, AScriptIsPlannedAsItsEnginesCommand) {
  ASSERT_OK_AND_ASSIGN(const auto plan, AskCommand(R"(#!/bin/sh
set -e
export HF_HOME=/hub LEN=8192
cd /srv && nohup vllm serve qwen3-8b --max-model-len $LEN > vllm.log 2>&1 &
)"));
  EXPECT_EQ(plan.at("settings").at("context"), 8192);
  EXPECT_EQ(plan.at("launch_environment").at("HF_HOME"), "/hub");
  EXPECT_THAT(AskCommand("vllm serve qwen3-8b & vllm serve qwen3-32b"), IsBadInput("2 engines"));
  EXPECT_THAT(AskCommand("qwen3-8b"), IsBadInput("starts no engine"));
}

TEST(CommandTest, TheRequestsOwnKeysOverrideTheLine) {
  ASSERT_OK_AND_ASSIGN(
      const auto plan,
      AskJson({{"gpu", "h100"},
               {"context", 1024},
               {"model", "qwen3-8b"},
               {"command", boost::json::array{"sglang", "serve", "--model-path", "/mounted",
                                              "--context-length", "8192"}}}));
  EXPECT_EQ(plan.at("settings").at("context"), 1024);
  EXPECT_THAT(ToJsonText(plan.at("launch")), HasSubstr("Qwen3-8B"));
}

TEST(CommandTest, ALineFromTheNetworkReachesNoFileOrVariable) {
  EXPECT_TRUE(absl::IsPermissionDenied(
      AskCommand("vllm serve qwen3-8b --config " + ConfigFile("port: 1")).status()));
  EXPECT_THAT(AskCommand("vllm serve qwen3-8b --served-model-name $PATH"), IsBadInput("not set"));
}

TEST(CommandTest, AnImageGivesTheEngineAndItsTagTheVersion) {
  const std::pair<const char*, const char*> lines[] = {
      {"sudo docker run --rm -it --gpus all -p8000:8000 --name vllm -e HF_HOME=/h --ipc=host "
       "vllm/vllm-openai:v0.19.1-cu130 --model qwen3-8b --max-model-len 4096",
       "vllm@0.19.1"},
      {"podman run -v ./m:/m mirror.example:5000/vllm-openai:latest qwen3-8b --max-model-len 4096",
       "vllm@0.35.0"},
      {"docker run --entrypoint bash lmsysorg/sglang:v0.5.9 -c 'sglang serve --model qwen3-8b "
       "--context-length 4096'",
       "sglang@0.5.9"},
      {"docker run own/vllm:25.10 vllm serve qwen3-8b --max-model-len 4096", "vllm@0.35.0"},
  };
  for (const auto& [line, engine] : lines) {
    ASSERT_OK_AND_ASSIGN(const auto plan, AskCommand(line));
    EXPECT_EQ(plan.at("settings").at("engine"), engine);
    EXPECT_EQ(plan.at("settings").at("context"), 4096);
  }
  EXPECT_THAT(AskCommand("docker run own/image --model qwen3-8b"), IsBadInput("own/image"));
  EXPECT_THAT(
      AskCommand("docker run -e VLLM_USE_V1=0 vllm/vllm-openai qwen3-8b").status().message(),
      HasSubstr("VLLM_USE_V1"));
}

TEST(ConfigFileTest, TheLineOverridesTheFile) {
  const std::string file = ConfigFile(
      "\xEF\xBB\xBFmodel: qwen3-32b\r\nmax_model_len: 8192\r\nenforce-eager: yes\r\n"
      "enable-chunked-prefill: false\r\nmax-num-seqs: 7\r\nserved-model-name: [a, b]\r\n"
      "speculative-config: {method: ngram, num_speculative_tokens: 3}\r\n");
  const auto alone = Json("--gpu h200 vllm serve --config " + file);
  EXPECT_THAT(alone.at("launch_line").as_string().c_str(), HasSubstr("Qwen3-32B"));
  EXPECT_EQ(alone.at("settings").at("eager"), true);
  const std::string line =
      Launch("--gpu h200 vllm serve qwen3-8b --max-num-seqs 9 --config " + file);
  for (const char* part :
       {"Qwen3-8B", "--max-model-len 8192", "--max-num-seqs 9", "--no-enable-chunked-prefill",
        "--served-model-name a b", R"("num_speculative_tokens":3)"}) {
    EXPECT_THAT(line, HasSubstr(part));
  }
  const std::filesystem::path path = file;
  EXPECT_EQ(Json(absl::StrCat("--gpu h200 docker run -v ", path.parent_path().string(),
                              ":/etc/vllm:ro vllm/vllm-openai --config=/etc/vllm/",
                              path.filename().string())),
            alone);
}

TEST(ConfigFileTest, ABadFileGetsItsCause) {
  std::string bomb = "a0: &a0 [x, x]\n";
  for (int i = 1; i < 40; ++i)
    absl::StrAppend(&bomb, "a", i, ": &a", i, " [*a", i - 1, ", *a", i - 1, "]\n");
  const std::pair<std::string, std::string> files[] = {{"port: 1\nhost: [a\n", "is not YAML"},
                                                       {"a:\n\tb: 1\n", "tabs"},
                                                       {"- a", "expected lines such as"},
                                                       {"", "expected lines such as"},
                                                       {"max-model-len:\n", "no value"},
                                                       {"a: &a [*a]", "past the limit"},
                                                       {bomb, "past the limit"},
                                                       {"\xFF\xFEp", "UTF-16"}};
  for (const auto& [text, cause] : files) {
    EXPECT_THAT(Ask("--gpu h100 vllm serve qwen3-8b --config " + ConfigFile(text)),
                IsBadInput(cause));
  }
}

TEST(FeaturesTest, SglangStartsWithLessThanOneContext) {
  EXPECT_EQ(Json("llama-3.1-8b --gpu l4 --engine sglang@0.5.9").at("verdict"), "tight");
  EXPECT_EQ(Json("llama-3.1-8b --gpu l4 --engine sglang@0.5.9 --context 128K").at("verdict"), "no");
}

TEST(FeaturesTest, AFlagAtItsDefaultIsNotRefused) {
  EXPECT_OK(AskCommand("VLLM_USE_V1=1 vllm serve qwen3-8b --model-impl vllm"));
  EXPECT_FALSE(AskCommand("vllm serve qwen3-8b --model-impl transformers").ok());
  EXPECT_OK(
      AskCommand("VLLM_ALLOW_LONG_MAX_MODEL_LEN=1 vllm serve qwen3-8b --max-model-len 65536"));
  EXPECT_OK(AskCommand(
      R"(vllm serve qwen3-8b --max-model-len 131072 --rope-scaling )"
      R"('{"rope_type":"yarn","factor":4.0,"original_max_position_embeddings":32768}')"));
}

TEST(FeaturesTest, AnEncoderTakesNoCache) {
  const auto plan = Json(R"({"model_type":"bert"} --gpu l4)");
  EXPECT_EQ(plan.at("verdict"), "fits");
  EXPECT_EQ(plan.at("ranks").at(0).at("cache_bytes"), 0);
  EXPECT_EQ(plan.at("users"), 2048 / 512);
}

TEST(FeaturesTest, AnImageTakesPagesBesideTheText) {
  // Four tiles of 1,025 positions, in pages of 16.
  const auto plan = Json(R"({"model_type":"mllama"} --gpu h100 --engine vllm@0.10 --context 1600)");
  EXPECT_DOUBLE_EQ(plan.at("max_concurrency").to_number<double>(),
                   plan.at("cache").at("pages").to_number<double>() / (100 + 257));
}

TEST(FeaturesTest, MigSlicesHoldWholeReplicas) {
  EXPECT_OK(Ask("qwen3-8b --gpu 2xh100-mig-3g.40gb --tp 1"));
  EXPECT_THAT(Ask("qwen3-8b --gpu 2xh100-mig-3g.40gb"), IsBadInput("MIG"));
}

}  // namespace

}  // namespace blockfit
