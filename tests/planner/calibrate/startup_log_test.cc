#include "planner/calibrate/startup_log.h"

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/status.h"

namespace blockfit {
namespace {

using ::testing::ElementsAre;
using ::testing::Optional;

constexpr int64_t kUnnamed = StartupLog::kUnnamedStage;

int64_t GiB(double gibibytes) { return std::llround(gibibytes * (1 << 30)); }

// vLLM 0.19's wording, at level DEBUG. Each line starts with "@", for a test to replace.
constexpr std::string_view kPastedLog =
    "@non-default args: {'model': 'org/model', 'max_model_len': 8192, 'gpu_memory_utilization': "
    "0.95, 'max_num_seqs': 64}\n"
    "@Chunked prefill is enabled with max_num_batched_tokens=2048.\n"
    "@Initializing a V1 LLM engine (v0.19.0) with config: model='org/model', "
    "speculative_config=None, "
    "dtype=torch.bfloat16, max_seq_len=8192, tensor_parallel_size=2, pipeline_parallel_size=1, "
    "data_parallel_size=1, quantization=None, enforce_eager=False, kv_cache_dtype=fp8, seed=0\n"
    "@Model loading took 7.51 GiB memory and 3.992785 seconds\n"
    "@Available KV cache memory: 63.76 GiB\n"
    "@GPU KV cache size: 1,044,688 tokens\n"
    "@Maximum concurrency for 8,192 tokens per request: 127.53x\n"
    "Capturing CUDA graphs:  50%|#####     | 1/2\rCapturing CUDA graphs: 100%|##########| 2/2\r"
    "@Free memory on device (77.18/79.19 GiB) on startup. Desired GPU memory utilization is (0.95, "
    "75.23 GiB). "
    "Actual usage is 7.51 GiB for weight, 1.89 GiB for peak activation, 2.07 GiB for non-torch "
    "memory, "
    "and 0.76 GiB for CUDAGraph memory.\n";

void ExpectTheLog(const std::string& text) {
  SCOPED_TRACE(text.substr(0, 80));
  ASSERT_OK_AND_ASSIGN(const StartupLog log, ReadStartupLog(text, "vllm.log"));
  EXPECT_EQ(log.version, "0.19.0");
  EXPECT_EQ(log.model, "org/model");
  EXPECT_EQ(log.dtype, "bfloat16");
  EXPECT_EQ(log.kv_dtype, "fp8");
  EXPECT_EQ(log.context, 8192);
  EXPECT_EQ(log.tp, 2);
  EXPECT_EQ(log.max_seqs, 64);
  EXPECT_EQ(log.max_batched_tokens, 2048);
  EXPECT_EQ(log.utilization, 0.95);
  EXPECT_THAT(log.eager, Optional(false));
  EXPECT_TRUE(log.unmodelled.empty());
  EXPECT_EQ(log.gpu_bytes, GiB(79.19));
  EXPECT_EQ(log.kv_tokens, 1'044'688);
  EXPECT_EQ(log.max_concurrency, 127.53);
  ASSERT_TRUE(log.stages.contains(kUnnamed));
  const LoggedStage& stage = log.stages.at(kUnnamed);
  EXPECT_EQ(stage.weight_bytes, GiB(7.51));
  EXPECT_EQ(stage.cache_bytes, GiB(63.76));
  EXPECT_EQ(stage.activation_bytes, GiB(1.89));
  EXPECT_EQ(stage.runtime_bytes, GiB(2.07));
  EXPECT_EQ(stage.graph_bytes, GiB(0.76));
}

TEST(StartupLog, ReadsItAsPeoplePasteIt) {
  const std::string plain = absl::StrReplaceAll(kPastedLog, {{"@", ""}});
  ExpectTheLog(plain);
  ExpectTheLog("\xEF\xBB\xBF" + absl::StrReplaceAll(plain, {{"\n", "\r\n"}}));
  ExpectTheLog(absl::StrReplaceAll(plain, {{" ", "\u00a0"}}));
  // Kubernetes' timestamps, then vLLM's own coloured prefix.
  ExpectTheLog(absl::StrReplaceAll(
      kPastedLog, {{"@",
                    "2026-04-22T01:42:55.1Z \x1b[0;36m(Worker_TP0 pid=442)\x1b[0;0m "
                    "INFO 04-22 01:42:55 [gpu_worker.py:436] "}}));
  // grep's highlights.
  ExpectTheLog(absl::StrReplaceAll(plain, {{"GiB", "\x1b[01;31m\x1b[KGiB\x1b[m\x1b[K"}}));
  // Docker's JSON lines.
  ExpectTheLog(
      absl::StrReplaceAll(kPastedLog, {{"@", R"({"log":"\u001b[1;36m(EngineCore pid=7)\u001b[0m )"},
                                       {"'", "\\\""},
                                       {"\n", "\\n\",\"stream\":\"stdout\"}\n"}}));
}

TEST(StartupLog, KeepsEachStagesTightestRank) {
  ASSERT_OK_AND_ASSIGN(const StartupLog log, ReadStartupLog(R"(
(Worker_PP1_TP1 pid=4) Available KV cache memory: 60.10 GiB
(Worker_PP0_TP0 pid=1) Available KV cache memory: 66.54 GiB
(Worker_PP1_TP0 pid=3) Available KV cache memory: 60.25 GiB
(Worker_PP1_TP0 pid=3) Model loading took 7.52 GiB and 1.0 seconds
(Worker_PP1_TP1 pid=4) Model loading took 7.50 GiB and 1.0 seconds)",
                                                            "log"));
  EXPECT_EQ(log.stages.at(0).cache_bytes, GiB(66.54));
  EXPECT_EQ(log.stages.at(1).cache_bytes, GiB(60.10));
  EXPECT_EQ(log.stages.at(1).weight_bytes, GiB(7.52));
}

TEST(StartupLog, ReadsTheWordingOfRecentVersions) {
  ASSERT_OK_AND_ASSIGN(const StartupLog log, ReadStartupLog(R"(
Available KV cache memory: 62.5 GiB
Graph capturing finished in 7 secs, took 0.53 GiB
Actual usage is 15.6 GiB for consumed memory (weights + non-torch), 1.2 GiB for peak activation, and 0.53 GiB for CUDAGraph memory.
Extended KV cache to 31000 blocks (60.55 GiB).
GPU KV cache size: 496,000 tokens, Maximum concurrency for 131,072 tokens per request: 3.78x)",
                                                            "log"));
  const LoggedStage& stage = log.stages.at(kUnnamed);
  EXPECT_EQ(stage.cache_bytes, GiB(60.55));
  EXPECT_EQ(stage.graph_bytes, GiB(0.53));
  EXPECT_EQ(stage.weight_bytes, std::nullopt);
  EXPECT_EQ(stage.activation_bytes, std::nullopt);
  EXPECT_EQ(log.kv_tokens, 496'000);
  EXPECT_EQ(log.context, 131'072);
  EXPECT_EQ(log.max_concurrency, 3.78);
}

TEST(StartupLog, TakesTheLastStartThatSizedItsCache) {
  const std::string failed = absl::StrReplaceAll(kPastedLog, {{"63.76", "1.00"}, {"0.95", "0.2"}});
  const std::string cut_short =
      absl::StrReplaceAll(kPastedLog.substr(0, kPastedLog.find("@Available")), {{"0.95", "0.5"}});
  ExpectTheLog(absl::StrCat(failed, kPastedLog, cut_short));
}

TEST(StartupLog, ReadsAStartThatLackedMemory) {
  ASSERT_OK_AND_ASSIGN(
      const StartupLog log,
      ReadStartupLog("ValueError: To serve at least one request with the model's max seq len "
                     "(32768), (4.5 GiB KV cache "
                     "is needed, which is larger than the available KV cache memory (3.61 GiB).",
                     "log"));
  EXPECT_EQ(log.stages.at(kUnnamed).cache_bytes, GiB(3.61));
}

TEST(StartupLog, NotesSettingsThatPlansDoNotFollow) {
  const std::string text = absl::StrReplaceAll(kPastedLog, {{"64}", "64, 'enable_lora': True}"}});
  EXPECT_THAT(ReadStartupLog(text, "log")->unmodelled, ElementsAre("enable_lora"));
}

TEST(StartupLog, NamesTheLinesThatItNeeds) {
  for (const std::string_view text :
       {"", "Model loading took 7.51 GiB memory", "Available KV cache memory: 63.",
        "Available KV cache memory: 99999999999999999999 GiB", "GPU KV cache size: -5 tokens"}) {
    EXPECT_THAT(ReadStartupLog(text, "vllm.log"),
                IsBadInput("\"Available KV cache memory: N GiB\""))
        << text;
  }
  EXPECT_THAT(ReadStartupLog(std::string_view("\xFF\xFEI\0N\0", 6), "vllm.log"),
              IsBadInput("UTF-16"));
}

}  // namespace
}  // namespace blockfit
