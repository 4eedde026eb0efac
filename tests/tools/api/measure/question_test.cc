#include "tools/api/measure/question.h"

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "boost/json.hpp"
#include "fmt/format.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "quant/base/json.h"
#include "tests/support/status.h"
#include "tools/api/environment.h"
#include "tools/api/format.h"
#include "tools/api/measure/report.h"

namespace blockfit {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

absl::StatusOr<Answer> AskMeasure(std::string_view options) {
  const std::string request = fmt::format(
      R"({{"model": {{"model_type": "gpt2", "n_embd": 64, "n_head": 2, "n_layer": 2}}, {}}})",
      options);
  ASSIGN_OR_RETURN(const JsonDocument document, JsonDocument::Parse(request, "request"));
  Environment environment(SourcePolicy::Sealed());
  return MeasureQuestion().Ask(document.root(), environment);
}

TEST(MeasureQuestion, HasThePromisedJson) {
  ASSERT_OK_AND_ASSIGN(const Answer answer,
                       AskMeasure(R"("device": "CPU", "quant": "int8", "block": 1)"));
  EXPECT_EQ(answer.check_failure, "");
  const boost::json::object json = answer.to_json();
  EXPECT_EQ(json.at("device"), "cpu");
  EXPECT_EQ(json.at("block"), 1);
  const boost::json::value& result = json.at("results").at(0);
  EXPECT_EQ(result.at("quant"), "int8");
  EXPECT_EQ(result.at("estimated_bytes"), 12 * 64 * 64 + 4 * 9 * 64 + 2 * 13 * 64);
  EXPECT_EQ(result.at("measured_bytes"), (12 + 4 + 8) * 4096);
  EXPECT_EQ(result.at("peak_bytes"), (12 + 4 + 8 + 8) * 4096);
  EXPECT_LT(result.at("relative_error").as_double(), 0.01);
  EXPECT_THAT(Render(answer, OutputFormat::kText), Not(HasSubstr("cuBLAS")));
}

TEST(MeasureQuestion, NamesABadOption) {
  EXPECT_THAT(AskMeasure(R"("device": "cdua")"), IsBadInput("cuda"));
  EXPECT_THAT(AskMeasure(R"("threads": 0)"), IsBadInput("threads"));
  EXPECT_THAT(AskMeasure(R"("device": "cpu", "fp8_transpose": true)"), IsBadInput("fp8"));
}

TEST(MeasureReport, GivesAGpusOverheadsTheirOwnLines) {
  const MeasureResult result{
      .device = DeviceChoice::kCuda,
      .context_bytes = 500 << 20,
      .cublas_bytes = 64 << 20,
      .results = {{.estimated_bytes = 1000, .measured_bytes = 1500, .rounding_bytes = 400}}};
  const std::string text =
      Render({.to_document = [&] { return MeasureReport("model", result); }}, OutputFormat::kText);
  EXPECT_THAT(text, ContainsRegex("CUDA context.* 500.0 MiB"));
  EXPECT_THAT(text, ContainsRegex("cuBLAS workspace.* 64.0+ MiB"));
  EXPECT_THAT(text, ContainsRegex("rounding +400"));
  EXPECT_THAT(text, HasSubstr("+10.00%"));
  EXPECT_THAT(text, HasSubstr("Not confirmed"));
}

}  // namespace
}  // namespace blockfit
