#include <cstdint>
#include <string>
#include <string_view>

#include "absl/strings/str_replace.h"
#include "boost/json.hpp"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "quant/base/file.h"
#include "quant/base/json.h"
#include "tests/support/status.h"
#include "tools/api/calibrate/question.h"
#include "tools/api/format.h"
#include "tools/api/in_process/in_process.h"
#include "tools/api/plan/question.h"
#include "tools/api/search/question.h"
#include "tools/api/simulate/question.h"

namespace blockfit {
namespace {

using boost::json::object;
using boost::json::value;
using ::testing::AllOf;
using ::testing::HasSubstr;

absl::StatusOr<Answer> Ask(const Question& question, const value& request) {
  return AskInProcess(question, nullptr, ToJsonText(request));
}

value JsonOf(const Question& question, const value& request) {
  const absl::StatusOr<Answer> answer = Ask(question, request);
  EXPECT_OK(answer);
  return answer.ok() ? answer->to_json() : object();
}

double Number(const value& json, std::string_view pointer) {
  return json.at_pointer(pointer).to_number<double>();
}

object With(object request, const object& more) {
  for (const auto& [key, member] : more) request[key] = member;
  return request;
}

// tools/workshop/oracle/scheduling.py wrote these.
boost::json::array VllmCases(std::string_view kind) {
  const value file =
      boost::json::parse(ReadFile("tests/tools/api/speed/vllm_scheduler.json").value());
  boost::json::array cases = file.at(kind).as_array();
  for (value& one : cases) {
    one.at("request") =
        With(one.at("request").as_object(),
             {{"gpu", "h100"}, {"engine", "vllm@" + std::string(file.at("vllm").as_string())}});
  }
  return cases;
}

TEST(VllmScheduler, ASimulationHasItsPeaksAndPreemptions) {
  double preemptions = 0;
  for (const value& theirs : VllmCases("traces")) {
    const value ours = JsonOf(SimulateQuestion(),
                              With(theirs.at("request").as_object(), {{"arrivals", "together"}}));
    for (const char* key : {"peak_pages", "preemptions", "peak_running", "steps"})
      EXPECT_EQ(ours.at(key), theirs.at(key)) << key << theirs.at_pointer("/request/command");
    preemptions += Number(theirs, "/preemptions");
  }
  EXPECT_GT(preemptions, 100);
}

TEST(VllmScheduler, ALedgerAdmitsNearlyAllThatRunAtOnceAndNoMore) {
  ASSERT_EQ(VllmCases("mixes").size(), 2);
  for (const value& theirs : VllmCases("mixes")) {
    const value plan = JsonOf(PlanQuestion(), theirs.at("request"));
    ASSERT_OK_AND_ASSIGN(const auto ledger, LedgerOf(JsonDocument(plan, "").root(), {}));
    const boost::json::array& mix = theirs.at("mix").as_array();
    size_t admitted = 0;
    while (ledger->Admit(mix[admitted % mix.size()].as_int64()).outcome == LedgerOutcome::kOk)
      ++admitted;
    const double most = Number(theirs, "/most");
    EXPECT_LE(admitted, most);
    // It keeps room for two full batches, which the last prompts of a run need not fill.
    EXPECT_GE(admitted, 0.7 * most);
    EXPECT_LE(Number(plan, "/users"), most);
  }
}

TEST(Workloads, OptionsThatDisagreeAreRefused) {
  const object plain = {{"model", "llama-3.1-8b"}, {"gpu", "h100"}};
  const object stated = With(plain, {{"input_tokens", 500}, {"output_tokens", 200}});
  const auto refuses = [](const object& request, const object& more, const char* words) {
    EXPECT_THAT(Ask(PlanQuestion(), With(request, more)), IsBadInput(words));
  };
  refuses(plain, {{"input_tokens", 500}}, "--output-tokens");
  refuses(plain, {{"rate", 5}}, "--input-tokens");
  refuses(plain, {{"ttft", "2s"}}, "--input-tokens");
  refuses(plain, {{"trace", object{{"text", "isl,osl\n5,5"}}}}, "--rate or --users");
  refuses(stated, {{"rate", 5}, {"concurrency", 2}}, "either");
  refuses(stated, {{"lengths", "2k:100%"}}, "--lengths");
  refuses(stated, {{"context", 600}}, "700 tokens");
  refuses(stated, {{"shared_prefix", 600}}, "median prompt");
  refuses(stated, {{"engine", "petals"}}, "swarm");
  EXPECT_EQ(JsonOf(PlanQuestion(), stated).at_pointer("/settings/context"), 700);
  EXPECT_EQ(
      JsonOf(PlanQuestion(), With(stated, {{"serve_line", true}})).at_pointer("/settings/context"),
      131'072);
  EXPECT_THAT(Ask(PlanQuestion(), With(stated, {{"tpot", "2ms"}}))->check_failure,
              AllOf(HasSubstr("Too slow"), HasSubstr("limit is 2 ms")));
}

TEST(Workloads, PromptsShorterThanThePrefixSaveOnlyTheirOwnLength) {
  const object request = {
      {"model", "llama-3.1-8b"}, {"gpu", "h100"},         {"input_tokens", "100:40%,9000:60%"},
      {"output_tokens", 100},    {"shared_prefix", 6000}, {"concurrency", 1}};
  const value alike = JsonOf(PlanQuestion(), With(request, {{"input_tokens", 9000}}));
  EXPECT_GT(Number(JsonOf(PlanQuestion(), request), "/speed/ttft_ms"),
            0.5 * Number(alike, "/speed/ttft_ms"));
}

TEST(Workloads, ATraceFailsTheCheckForABurstOrForOneLongRequest) {
  const auto failure = [](const Question& question, const std::string& rows, const object& more) {
    const object request = {{"model", "llama-3.1-8b"},
                            {"gpu", "h100"},
                            {"trace", object{{"text", "time,isl,osl\n" + rows}}}};
    const absl::StatusOr<Answer> answer = Ask(question, With(request, more));
    EXPECT_OK(answer);
    return answer.ok() ? answer->check_failure : "";
  };
  std::string burst;
  for (int i = 0; i < 100; ++i) burst += "0,4000,10\n";
  const std::string calm = "100,100,10\n200,100,10\n300,100,10\n";
  for (const Question& question : {PlanQuestion(), SimulateQuestion()}) {
    EXPECT_EQ(failure(question, calm, {{"ttft", "2s"}}), "");
    EXPECT_NE(failure(question, burst + calm, {{"ttft", "2s"}}), "");
    EXPECT_THAT(failure(question, calm + "400,5000,10\n", {{"context", 4096}}),
                HasSubstr("refuses"));
  }
  EXPECT_THAT(Ask(PlanQuestion(), {{"model", R"({"model_type":"bert"})"},
                                   {"gpu", "l4"},
                                   {"input_tokens", 100},
                                   {"output_tokens", 1}}),
              IsBadInput("encoder"));
}

TEST(Simulation, ItsReportShowsNoSecret) {
  ASSERT_OK_AND_ASSIGN(
      const Answer answer,
      Ask(SimulateQuestion(), {{"gpu", "h100"},
                               {"input_tokens", 10},
                               {"output_tokens", 2},
                               {"requests", 2},
                               {"command", "K=hunter2; vllm serve qwen3-8b --api-key $K"}}));
  EXPECT_THAT(Render(answer, OutputFormat::kText),
              AllOf(HasSubstr("blockfit simulate"), testing::Not(HasSubstr("hunter2"))));
}

TEST(PricedSearchQuestion, GivesCostsThatFollowFromAPlan) {
  const object workload = {{"model", "llama-3.3-70b"}, {"input_tokens", "p50=2k,p99=30k"},
                           {"output_tokens", 400},     {"rate", "5/s"},
                           {"ttft", "p99=15s"},        {"tpot", "50ms"}};
  const value found =
      JsonOf(SearchQuestion(), With(workload, {{"price", "8xh100=20,h200-nvl=3.6,h200=4"}}));
  ASSERT_EQ(found.at("results").as_array().size(), 3);
  for (const value& result : found.at("results").as_array()) {
    object again = workload;
    for (const auto* key : {"gpu", "gpus", "tp", "pp"}) again[key] = result.at(key);
    EXPECT_EQ(JsonOf(PlanQuestion(), again).at("speed"), result.at("speed"));
    // 2,000 tokens a second are 7.2 million an hour.
    EXPECT_NEAR(Number(result, "/cost_per_million_tokens"), Number(result, "/price") / 7.2, 1e-6);
    EXPECT_OK(LedgerOf(JsonDocument(result, "").root(), {}));
  }
  EXPECT_EQ(found.at_pointer("/best/frontier"), true);
}

TEST(PricedSearchQuestion, ItsReportStatesItsInputsAndKeepsNamesAsText) {
  const std::string name = "=cmd(\"<b>\")";
  const value card = {
      {"name", name},
      {"memory", "80GiB"},
      {"rates", {{"memory_gb_per_s", 2000}, {"tflops", 300}, {"link_gb_per_s", 32}}}};
  ASSERT_OK_AND_ASSIGN(
      const Answer answer,
      Ask(SearchQuestion(), {{"model", "llama-3.1-8b"},
                             {"gpu_file", {{"version", 1}, {"gpus", boost::json::array(1, card)}}},
                             {"gpu", name},
                             {"lengths", "2k:70%,32k:30%"},
                             {"concurrency", 9}}));
  EXPECT_THAT(
      Render(answer, OutputFormat::kText),
      AllOf(HasSubstr("9 users in this mix"), HasSubstr("70% of 2,000 tokens"),
            HasSubstr("50 ms, by default"),
            HasSubstr("blockfit search llama-3.1-8b --gpu-file FILE --gpu '=cmd(\"<b>\")'")));
  EXPECT_THAT(Render(answer, OutputFormat::kHtml),
              AllOf(HasSubstr("class=\"frontier\""), testing::Not(HasSubstr("<b>"))));
  EXPECT_THAT(Render(answer, OutputFormat::kCsv),
              HasSubstr("\r\nllama-3.1-8b,results,false,\"'=cmd(\"\"<b>\"\")\",1,"));
}

TEST(Benchmarks, EachFormGivesAProfileThatReproducesIt) {
  const object server = {{"model", "llama-3.1-8b"}, {"gpu", "h100"}};
  const std::string saved = R"({"backend": "openai", "request_rate": "inf", "max_concurrency": 16,
      "completed": 160, "total_input_tokens": 160000, "total_output_tokens": 32000,
      "output_throughput": 1150.5, "mean_ttft_ms": 300.2, "mean_tpot_ms": 12.5})";
  const std::string line = absl::StrReplaceAll(saved, {{"\n", ""}, {"\"inf\"", "Infinity"}}) + "\n";
  const std::string printed =
      "Traffic request rate: inf\r\nMaximum request concurrency: 16\r\n"
      "============ Serving Benchmark Result ============\r\nSuccessful requests:      160   \r\n"
      "Total input tokens:   160000\r\nTotal generated tokens:  32000\r\n"
      "Output token throughput (tok/s):  1150.50\r\nMean TTFT (ms):  300.20\r\nMean TPOT (ms):  "
      "12.50\r\n";
  const object load = {{"input_tokens", 1000},
                       {"output_tokens", 200},
                       {"concurrency", 16},
                       {"requests", 160},
                       {"arrivals", "together"}};
  for (const std::string& text : {saved, line + line, printed}) {
    const value profile =
        JsonOf(CalibrateQuestion(), With(server, {{"log", object{{"text", text}}}})).at("profile");
    const object request = With(With(server, load), {{"profile", profile}});
    const value plan = JsonOf(PlanQuestion(), request);
    EXPECT_NEAR(Number(plan, "/speed/tpot_ms"), 12.5, 0.01);
    EXPECT_NEAR(Number(plan, "/speed/ttft_ms"), 300.2, 0.01);
    EXPECT_THAT(Ask(PlanQuestion(), With(request, {{"gpu", "h200"}})), IsBadInput("h100"));
  }
  const auto calibrate = [&](std::string_view from, std::string_view to) {
    return Ask(CalibrateQuestion(),
               With(server, {{"log", object{{"text", absl::StrReplaceAll(saved, {{from, to}})}}}}));
  };
  EXPECT_EQ(value(calibrate("openai", "sglang-oai")->to_json()).at_pointer("/profile/speed/engine"),
            "sglang");
  EXPECT_THAT(calibrate("{", R"({"model_id": "Qwen/Qwen3-8B",)"), IsBadInput("Qwen"));
  EXPECT_OK(calibrate("{", R"({"model_id": "meta-llama/Llama-3.1-8B-Instruct",)"));
  EXPECT_THAT(calibrate("12.5", "900"), IsBadInput("another model"));
  EXPECT_THAT(calibrate("mean_ttft_ms", "x"), IsBadInput("mean_ttft_ms"));
}

}  // namespace
}  // namespace blockfit
