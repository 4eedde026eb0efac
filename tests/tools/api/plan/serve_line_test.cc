// Pasted serve lines: read as the shell and the engine would, and printed without their secrets.

#include <cstdlib>
#include <filesystem>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "quant/base/file.h"
#include "tests/checkpoints/files.h"
#include "tests/support/status.h"
#include "tests/tools/api/plan/ask.h"
#include "tools/api/format.h"

namespace blockfit {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr std::string_view kVllm = "--gpu h100 vllm serve qwen3-8b ";
constexpr std::string_view kSglang =
    "--gpu h100 python3 -m sglang.launch_server --model-path qwen3-8b ";
constexpr std::string_view kPetals = "--gpu t4 python -m petals.cli.run_server llama-2-70b ";

std::string Pick(std::mt19937& random, const std::vector<std::string>& choices) {
  return choices[random() % choices.size()];
}

TEST(ServeLineTest, ADamagedFlagIsRefusedWithItsCause) {
  const std::pair<std::string, std::string_view> cases[] = {
      {" --gpu-memory-utilization", "a stray backslash"},
      {"\\--gpu-memory-utilization", "a stray backslash"},
      {"b --gpu-memory-utilization", "a stray backslash"},
      {"--gpu-memory-utilization 0.2", "a stray backslash, space"},
      {"--enforce-eager\r", "line break"},
      {"\u2013gpu-memory-utilization", "a typographic dash"},
      {"\u2212tp", "a typographic dash"},
      {"--gpu\u2011memory\u2011utilization", "a typographic dash"},
      {"\u00A0--gpu-memory-utilization", "non-breaking"},
      {"b\u00A0--gpu-memory-utilization", "non-breaking"},
      {"--gpu-memory-utilization\u00A00.2", "non-breaking"},
  };
  for (const auto& [word, cause] : cases) {
    // This flag takes any number of values, so it would swallow the word and the next.
    EXPECT_THAT(AskWords({"--gpu=h100", "vllm", "serve", "qwen3-8b", "--served-model-name", "a",
                          word, "0.2"}),
                IsBadInput(std::string(cause)))
        << word;
  }
}

TEST(ServeLineTest, WhatTheEngineWouldRefuseIsRefused) {
  const std::pair<std::string, std::string_view> cases[] = {
      {absl::StrCat(kVllm, "--port 8000 gpu-memory-utilization 0.2"), "--port takes one value"},
      {absl::StrCat(kVllm, "--trust-remote-code true"), "takes no value"},
      {absl::StrCat(kVllm, "--port"), "needs a value"},
      {absl::StrCat(kVllm, "--no-port 1"), "unknown flag"},
      {absl::StrCat(kVllm, "--mem-fraction-static 0.5"), "SGLang's flag"},
      {absl::StrCat(kVllm, "--quant_type int8"), "Petals's flag"},
      {absl::StrCat(kVllm, "--engine sglang"), "the pasted command is vLLM's"},
      {absl::StrCat(kSglang, "--max-model-len 4096"), "vLLM's flag"},
      {absl::StrCat(kSglang, "--enable-prefix-caching"), "vLLM's flag"},
      {absl::StrCat(kSglang, "--mem_fraction_static 0.5"), "spells --mem-fraction-static"},
      {"qwen3-8b --gpu h100 --engine vllm --mem-fraction-static 0.5", "SGLang's flag"},
      {"--gpu h100 VLLM_USE_V1=0 vllm serve qwen3-8b", "VLLM_USE_V1"},
      {"--gpu h100 CUDA_VISIBLE_DEVICES=0 vllm serve qwen3-8b -tp 2", "shows 1"},
  };
  for (const auto& [line, cause] : cases) {
    EXPECT_THAT(Ask(line).status().message(), HasSubstr(cause)) << line;
  }
}

TEST(ServeLineTest, TheLastOfTwoFlagsWins) {
  const auto setting = [](std::string_view command, std::string_view flags, std::string_view key) {
    return Json(absl::StrCat(command, flags)).at("settings").at(key);
  };
  EXPECT_EQ(setting(kVllm, "--no-enforce-eager --enforce-eager", "eager"), true);
  EXPECT_EQ(setting(kVllm, "--enforce-eager --no-enforce-eager", "eager"), false);
  EXPECT_EQ(setting(kSglang, "--context-length 8192 --context 4096", "context"), 4096);
  EXPECT_EQ(setting(kSglang, "--context 4096 --context-length=8192", "context"), 8192);
  EXPECT_EQ(
      setting(kVllm, "--no-enable-chunked-prefill --enable-chunked-prefill", "max_batched_tokens"),
      8192);
  EXPECT_EQ(
      setting(kVllm, "--enable-chunked-prefill --no-enable-chunked-prefill", "max_batched_tokens"),
      40960);
  EXPECT_EQ(setting(kSglang, "--disable-decode-cuda-graph", "eager"), false);
}

TEST(ServeLineTest, AQuotedLineIsSplitAsTheShellWould) {
  ASSERT_OK_AND_ASSIGN(
      const Answer answer,
      AskWords(
          {"--gpu=h100", "env A='b c' vllm serve qwen3-8b \\\r\n  --max-model-len \"8192\"\n"}));
  EXPECT_EQ(answer.to_json().at("settings").at("context"), 8192);
  EXPECT_EQ(answer.to_json().at("launch_environment").at("A"), "b c");
  for (const std::string line :
       {"vllm serve $(echo qwen3-8b)", "vllm serve qwen3-8b\n--max-model-len 8192"}) {
    EXPECT_THAT(AskWords({"--gpu=h100", line}), IsBadInput("not one plain command"));
  }
}

TEST(ServeLineTest, LaunchersAndAbbreviationsAreUnderstood) {
  EXPECT_EQ(Json("--gpu h100 nohup uv run vllm serve qwen3-8b --tensor-parallel 4")
                .at("settings")
                .at("tp"),
            4);
  EXPECT_THAT(Ask(absl::StrCat(kVllm, "--max-num 4")), IsBadInput("unknown flag"));
}

TEST(ServeLineTest, ReplicasAreCopiesOfTheLine) {
  const boost::json::object one = Json(absl::StrCat(kVllm, "-tp 2"));
  EXPECT_EQ(Json("--gpu 16xh100 --replicas 8 vllm serve qwen3-8b -tp 2").at("users"),
            8 * one.at("users").as_int64());
  EXPECT_THAT(Ask("--gpu 16xh100 --replicas 4 vllm serve qwen3-8b -tp 2"),
              IsBadInput("runs on 8 GPUs, not 16"));
}

TEST(ServeLineTest, ARemovedFlagPicksTheNewestVersionThatHasIt) {
  const boost::json::object plan = Json(absl::StrCat(kVllm, "--swap-space 4"));
  EXPECT_EQ(plan.at("settings").at("engine"), "vllm@0.17.0");
  EXPECT_THAT(ToJsonText(plan.at("assumptions")), HasSubstr("known to have --swap-space"));
  EXPECT_EQ(Json(absl::StrCat(kSglang, "--cuda-graph-max-bs 8")).at("settings").at("engine"),
            "sglang@0.5.9");
}

TEST(ServeLineTest, RefusalsComeTogetherAndCanBeOverridden) {
  const std::string line = absl::StrCat(kVllm, "--use-replayssm --brand-new 1");
  EXPECT_THAT(Ask(line).status().message(),
              AllOf(HasSubstr("--use-replayssm"), HasSubstr("--brand-new")));
  const boost::json::object plan =
      Json(line + " --allow-unmodelled=--use-replayssm --allow-unmodelled brand-new");
  EXPECT_THAT(ToJsonText(plan.at("assumptions")), HasSubstr("--brand-new is not modelled"));
  EXPECT_THAT(std::string(plan.at("launch_line").as_string()),
              HasSubstr("--use-replayssm --brand-new 1"));
}

TEST(ServeLineTest, AnAllowanceShrinksThePoolAndWidensTheBand) {
  const auto rank = [](std::string_view flags) {
    return Json(absl::StrCat(kVllm, flags)).at("ranks").at(0);
  };
  const boost::json::value plain = rank("--port 1");
  const boost::json::value allowed = rank("--moe-backend triton");
  EXPECT_LT(allowed.at("cache_bytes").as_int64(), plain.at("cache_bytes").as_int64());
  EXPECT_GT(allowed.at("band_bytes").as_int64(), plain.at("band_bytes").as_int64());
  EXPECT_EQ(rank("--linear-backend x --moe-backend triton"), allowed);
}

// vLLM 0.24 logged 15.0 GiB without a draft, 15.8 with yuhuili's EAGLE-3 head, and 31.96x in 16.48
// GiB.
TEST(ServeLineTest, AnUnreadableDraftGetsItsMethodsUsualShape) {
  const boost::json::object plan = Json(
      "--gpu a100-40gb --engine vllm@0.24 vllm serve llama-3.1-8b --max-model-len 8192 "
      "--kv-cache-dtype fp8 "
      "--kv-cache-memory-bytes 16.48GiB -sc.method eagle3 -sc.model a/b "
      "-sc.num_speculative_tokens=3");
  EXPECT_NEAR(static_cast<double>(plan.at("ranks").at(0).at("weight_bytes").as_int64()) / (1 << 30),
              15.8, 0.05);
  EXPECT_NEAR(plan.at("max_concurrency").as_double(), 31.96, 0.02);
  EXPECT_THAT(ToJsonText(plan.at("assumptions")), HasSubstr("could not be read"));
}

TEST(ServeLineTest, AgreesWithVllmsOwnCode) {
  ASSERT_OK_AND_ASSIGN(const std::string text, ReadFile("tests/tools/api/plan/vllm_answers.json"));
  const boost::json::array cases = boost::json::parse(text).at("cases").as_array();
  EXPECT_GE(cases.size(), 25);
  for (const boost::json::value& wanted : cases) {
    SCOPED_TRACE(ToJsonText(wanted.at("words")));
    auto words = boost::json::value_to<std::vector<std::string>>(wanted.at("words"));
    words.insert(words.begin(), {"--engine=vllm@0.35", "--suggest=false"});
    ASSERT_OK_AND_ASSIGN(const Answer answer, AskWords(words));
    const boost::json::object plan = answer.to_json();
    for (const auto& [key, value] : wanted.at("settings").as_object())
      EXPECT_EQ(plan.at("settings").at(key), value) << key;
    EXPECT_EQ(plan.at("cache").at("pages"), wanted.at("pages"));
    EXPECT_NEAR(plan.at("max_concurrency").to_number<double>(),
                wanted.at("max_concurrency").to_number<double>(), 1e-6);
    // The oracle leaves MXFP4 experts unpadded, as it has no kernel to swizzle them for.
    const double tolerance =
        absl::StrContains(plan.at("settings").at("quant").as_string().c_str(), "mxfp4") ? 0.012
                                                                                        : 0.001;
    for (size_t stage = 0; stage < wanted.at("weight_bytes").as_array().size(); ++stage) {
      EXPECT_NEAR(plan.at("ranks").at(stage).at("weight_bytes").to_number<double>() /
                      wanted.at("weight_bytes").at(stage).to_number<double>(),
                  1, tolerance);
    }
  }
}

TEST(ServeLineTest, APetalsServerWithTooManyBlocksDoesNotFit) {
  const int64_t most = Json(absl::StrCat(kPetals, "--port 1")).at("num_blocks").as_int64();
  EXPECT_EQ(Json(absl::StrCat(kPetals, "--num_blocks ", most)).at("verdict"), "fits");
  EXPECT_EQ(Json(absl::StrCat(kPetals, "--num_blocks ", most + 1)).at("verdict"), "no");
}

TEST(ServeLineTest, EveryLaunchLinePastesBackToTheSamePlan) {
  std::mt19937 random(11);
  const std::vector<std::vector<std::string>> settings = {
      {"--context 4096", "--context auto"},
      {"--tp 2", "--tp 4 --pp 4", "--pp 2", "--tp 4 --dp-attention 2", "--tp 16",
       "--partition 20,12"},
      {"--expert-parallel"},
      {"--enable-lora --max-lora-rank 32", "--attention-backend flashinfer", "--cpu-offload-gb 2",
       "--spec-method mtp"},
      {"--quant fp8", "--quant nf4", "--quant none"},
      {"--kv-dtype fp8", "--kv-dtype fp8_e5m2", "--dtype float16"},
      {"--utilization 0.8", "--cache-bytes 3GiB", "--cache-tokens 9000"},
      {"--max-seqs 64", "--max-batched-tokens 4096", "--page-tokens 32"},
      {"--eager", "--prefix-caching=false", "--prefix-caching"},
      {"--port 8001", R"(--hf-overrides {"rope_theta":9})"},
  };
  absl::flat_hash_map<std::string, int> pasted;
  for (int trial = 0; trial < 900; ++trial) {
    const std::string engine =
        Pick(random, {"vllm", "vllm@0.16", "vllm@0.32", "sglang", "sglang@0.5.9", "petals"});
    std::vector<std::string> outside = {"--gpu", Pick(random, {"h100", "l40s"}), "--engine", engine,
                                        "--suggest=false"};
    std::string flags =
        Pick(random, {"llama-2-7b", "mixtral-8x7b", "qwen3-next-80b-a3b", "gpt-oss-20b"});
    for (const auto& choices : settings) {
      if (random() % 3 == 0) flags += " " + Pick(random, choices);
    }
    const absl::StatusOr<Answer> first = Ask(absl::StrCat(flags, " ", absl::StrJoin(outside, " ")));
    if (!first.ok()) continue;
    const boost::json::object plan = first->to_json();
    const std::string line(plan.at("launch_line").as_string());
    if (absl::StrContains(line, " MODEL")) continue;  // It stands for another checkpoint.
    outside.push_back(line);
    const absl::StatusOr<Answer> second = AskWords(outside);
    ASSERT_OK(second) << line;
    const boost::json::object again = second->to_json();
    for (const char* key : {"summary", "max_concurrency", "ranks", "cache", "launch_line"}) {
      ASSERT_EQ(again.at(key), plan.at(key)) << flags << "\n" << line;
    }
    ++pasted[engine];
  }
  ASSERT_EQ(pasted.size(), 6);
  for (const auto& [engine, count] : pasted) EXPECT_GE(count, 10) << engine;
}

TEST(ServeLineTest, ALaunchLineKeepsTheRevisionAndTagOfAHubModel) {
  const std::filesystem::path cache = NewFolder();
  std::filesystem::create_directories(cache / "models--org--m/snapshots");
  std::filesystem::rename(CopyOfFixture("gguf"), cache / "models--org--m/snapshots/v1");
  // NOLINTBEGIN(concurrency-mt-unsafe): there is one thread.
  setenv("HF_HUB_CACHE", cache.c_str(), 1);
  setenv("HF_HUB_OFFLINE", "1", 1);
  // NOLINTEND(concurrency-mt-unsafe)
  for (const std::string model : {"org/m:Q4_0 --revision v1", "org/m@v1:Q4_0",
                                  "hf.co/org/m/blob/v1/tiny-Q4_0-00001-of-00003.gguf"}) {
    ASSERT_OK_AND_ASSIGN(const Answer first, Ask(model + " --gpu h100", {}));
    const std::string line(first.to_json().at("launch_line").as_string());
    EXPECT_THAT(line, AllOf(HasSubstr("serve org/m:Q4_0 "), HasSubstr(" --revision v1")));
    ASSERT_OK_AND_ASSIGN(const Answer second, AskWords({"--gpu=h100", line}, {}));
    EXPECT_EQ(second.to_json().at("launch_line").as_string(), line);
  }
}

TEST(ServeLineTest, NoReportOrMessageHoldsAPlantedSecret) {
  std::mt19937 random(12);
  const std::vector<std::string> variables = {"", "HF_TOKEN=% ",
                                              "VLLM_API_KEY=% AWS_SECRET_ACCESS_KEY=% ",
                                              "HTTPS_PROXY=http://me:%@proxy.test "};
  const std::vector<std::string> commands = {
      "vllm serve qwen3-8b --api-key % %",
      "vllm serve qwen3-8b --hf_token=%",
      "vllm serve qwen3-8b --otlp-traces-endpoint https://me:%@trace.test",
      "vllm serve qwen3-8b --tokenizer s3://models/t?X-Amz-Signature=%",
      R"(vllm serve qwen3-8b --model-loader-extra-config {"s3_secret_access_key":"%"})",
      "vllm serve qwen3-8b --model-loader-extra-config.s3_secret_access_key %",
      "sglang serve --model-path qwen3-8b --admin-api-key %",
      "python -m petals.cli.run_server llama-2-7b --token %"};
  const std::vector<std::string> faults = {"",
                                           "",
                                           "",
                                           "",
                                           " --context 999k",
                                           " --api-kye=%",
                                           " --api-kye %",
                                           " \u2013api-key %",
                                           " --api-key\u00A0%",
                                           " --port 1 %"};
  int reports = 0;
  for (int trial = 0; trial < 100; ++trial) {
    const std::string secret = absl::StrCat("s", random(), "x");
    const std::string line =
        absl::StrReplaceAll(absl::StrCat("--gpu h100 ", Pick(random, variables),
                                         Pick(random, commands), Pick(random, faults)),
                            {{"%", secret}});
    const absl::StatusOr<Answer> answer = Ask(line);
    EXPECT_THAT(answer.status().message(), Not(HasSubstr(secret))) << line;
    if (!answer.ok()) continue;
    ++reports;
    for (const OutputFormat format :
         {OutputFormat::kText, OutputFormat::kMarkdown, OutputFormat::kHtml}) {
      EXPECT_THAT(Render(*answer, format), AllOf(Not(HasSubstr(secret)), HasSubstr(":?}"))) << line;
    }
    EXPECT_THAT(std::string(answer->to_json().at("launch_line").as_string()), HasSubstr(secret));
  }
  EXPECT_GE(reports, 25);
}

TEST(ServeLineTest, ASecretsVariableIsNamedAfterItsFlag) {
  ASSERT_OK_AND_ASSIGN(const Answer answer,
                       Ask("--gpu h100 HF_TOKEN=a vllm serve qwen3-8b --api-key b c --hf-token=d"));
  EXPECT_THAT(
      Render(answer, OutputFormat::kText),
      AllOf(
          HasSubstr(R"(HF_TOKEN="${HF_TOKEN:?}" vllm serve)"),
          HasSubstr(R"(--api-key "${API_KEY:?}" "${API_KEY_2:?}" --hf-token="${HF_TOKEN_2:?}")")));
}

}  // namespace
}  // namespace blockfit
