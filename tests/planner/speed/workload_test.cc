#include <cmath>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "planner/workload/lengths.h"
#include "planner/workload/trace.h"
#include "planner/workload/trace_summary.h"
#include "planner/workload/traffic.h"
#include "tests/support/status.h"

namespace blockfit {
namespace {

using ::testing::HasSubstr;

TEST(Lengths, PercentilesComeBackAndJoinLogNormally) {
  ASSERT_OK_AND_ASSIGN(const Lengths lengths, Lengths::Parse("P99=8k, p50=2k"));
  EXPECT_EQ(lengths.Quantile(0.5), 2000);
  EXPECT_EQ(lengths.Quantile(0.99), 8000);
  // Tables give 2.3263 for the 99th percentile, and 1.2816 for the 90th.
  const double sigma = std::log(4) / 2.3263;
  EXPECT_NEAR(lengths.mean() / (2000 * std::exp(sigma * sigma / 2)), 1, 0.003);
  EXPECT_NEAR(static_cast<double>(lengths.Quantile(0.9)) / (2000 * std::exp(1.2816 * sigma)), 1,
              0.02);
  const Lengths outline({lengths.outline().begin(), lengths.outline().end()});
  EXPECT_LE(lengths.outline().size(), 10);
  EXPECT_NEAR(outline.mean(), lengths.mean(), 1);
  EXPECT_NEAR(outline.spread() / lengths.spread(), 1, 0.06);
}

TEST(Workload, WhatIsAmbiguousIsRefused) {
  EXPECT_THAT(Lengths::Parse("p50=2k"), IsBadInput("p50=2k,p99=30k"));
  EXPECT_THAT(Lengths::Parse("p50=2k,p99=1k"), IsBadInput("shorter"));
  EXPECT_THAT(Lengths::Parse("p50=2k,p100=3k"), IsBadInput("p100"));
  EXPECT_THAT(Lengths::Parse("0"), IsBadInput("from 1"));
  EXPECT_THAT(ParseLimits(Latency::kPerToken, "50"), IsBadInput("unit"));
  EXPECT_THAT(ParseRate("0/s"), IsBadInput("rate"));
  EXPECT_THAT(ParseRate("300 / min"), IsOkAndHolds(5));
  EXPECT_EQ(ParseLimits(Latency::kFirstToken, "mean=1s, p99=2.5 s")->back().seconds, 2.5);
}

TEST(Workload, LongAnswersCountForMoreAmongTheRunning) {
  const Traffic traffic = {Lengths(1000), Lengths::Parse("100:50%,900:50%").value()};
  // The long ones run nine tenths of the time.
  EXPECT_NEAR(Lengths(RunningLengths(traffic, 4000)).mean(), 1000 + 0.1 * 100 + 0.9 * 900, 1);
}

absl::StatusOr<std::string> Rows(std::string_view text) {
  std::istringstream input{std::string(text)};
  std::string rows;
  const auto facts = ReadTrace(input, "t.csv", [&rows](const TracedRequest& request) {
    rows +=
        fmt::format("{:.2f} {} {};", request.arrival, request.input_tokens, request.output_tokens);
    return absl::OkStatus();
  });
  return facts.ok() ? absl::StatusOr<std::string>(rows) : facts.status();
}

TEST(Trace, EachWayToSaveOneGivesTheSameRequests) {
  for (const char* text : {
           "\xEF\xBB\xBFTIMESTAMP,ContextTokens,GeneratedTokens\r\n2023-11-16 "
           "18:15:46.6805900,374,44\r\n"
           ",,\r\n2023-11-16 18:15:48.1805900,396,109\r\n",
           "Timestamp,Model,Request tokens,Response tokens,Total tokens,Log "
           "Type\n5,ChatGPT,374,44,418,a\n"
           "6,GPT-4,20,0,20,a\n6.5,ChatGPT,396,109,505,a",
           R"({"timestamp": 100, "input_length": 374, "output_length": 44, "hash_ids": [0]}
              {"output_length": 109, "timestamp": 1600, "input_length": 396, "hash_ids": [0]})",
           "Monday's traffic\n\ntime;input_tokens;output_tokens\n2,5;396;109\n1;374.0;44\n",
           "prompt,created_at,prompt_tokens,completion_tokens\n\"a,\n\"\"b\"\"\",2026-03-02T09:00:"
           "00Z,374,44\n"
           "c,2026-03-02T10:00:01.5+01:00,396,109\n",
           "timestamp\tisl\tosl\n1772442000000\t374\t44\n1772442001500\t396\t109\n",
       }) {
    EXPECT_THAT(Rows(text), IsOkAndHolds("0.00 374 44;1.50 396 109;")) << text;
  }
}

TEST(Trace, AFaultIsNamedWithItsLine) {
  const std::string header = "time,input_tokens,output_tokens\n";
  EXPECT_THAT(Rows(header + "1,2,3\n03/02/2026 09:00,2,3"), IsBadInput("t.csv, line 3: '03/02"));
  EXPECT_THAT(Rows(header + "1,\"1,800\",3"), IsBadInput("line 2"));
  EXPECT_THAT(Rows(header + "1,1,800,3"), IsBadInput("4 cells"));
  EXPECT_THAT(Rows(header + "1,2"), IsBadInput("fewer cells"));
  EXPECT_THAT(Rows(header + "1,\"2,3"), IsBadInput("never closed"));
  EXPECT_THAT(Rows(header), IsBadInput("no request"));
  EXPECT_THAT(Rows("a,b\n1,2"), IsBadInput("input_tokens"));
}

TEST(Trace, ItsSummaryHasTheBusiestMinute) {
  std::string text = "time,input_tokens,output_tokens\n0,100,10\n600,5000,10\n1,100,0\n";
  for (int i = 0; i < 120; ++i) text += "130,100,10\n";
  std::istringstream input(text);
  ASSERT_OK_AND_ASSIGN(const TraceSummary summary, SummarizeTrace(input, "t"));
  EXPECT_EQ(summary.peak_rate, 2);
  EXPECT_EQ(summary.longest, 5010);
  EXPECT_NEAR(summary.input.mean(), (121 * 100 + 5000) / 122.0, 1e-6);
  EXPECT_THAT(summary.facts.notes.back(), HasSubstr("left out: 1"));
}

}  // namespace
}  // namespace blockfit
