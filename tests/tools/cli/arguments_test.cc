#include "tools/api/command_line/arguments.h"

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "quant/base/status_macros.h"
#include "tests/support/status.h"
#include "tools/api/option_spec.h"

namespace blockfit {
namespace {

absl::StatusOr<std::string> Parse(const std::vector<std::string>& words, bool collects = false) {
  std::vector<OptionSpec> options = {
      {.name = "model", .value_name = "MODEL", .aliases = {"--model-path"}, .positional = true},
      {.name = "max_seqs", .type = OptionType::kInteger, .help = "Most", .aliases = {"-ms"}},
      {.name = "gpu", .type = OptionType::kList},
      {.name = "eager", .type = OptionType::kFlag},
  };
  if (collects) options.push_back({.name = "others", .type = OptionType::kOtherFlags});
  ASSIGN_OR_RETURN(const Arguments arguments, ParseArguments("tool", "Does it", options, words));
  return arguments.help.empty() ? arguments.values.root().Serialize() : arguments.help;
}

TEST(Arguments, BecomeARequest) {
  EXPECT_THAT(Parse({"--gpu", "a", "-", "--gpu=[b,c]", "--eager", "--max_seqs", "-4"}),
              IsOkAndHolds(R"({"model":"-","max_seqs":"-4","gpu":["a","[b,c]"],"eager":true})"));
  EXPECT_THAT(Parse({"--model-path", "m", "-ms", "1", "-ms=2"}),
              IsOkAndHolds(R"({"model":"m","max_seqs":"2"})"));
}

TEST(Arguments, MistakesAreNamed) {
  EXPECT_THAT(Parse({"m", "--max-seq", "4"}), IsBadInput("did you mean '--max-seqs'?"));
  EXPECT_THAT(Parse({"m", "--max-seqs"}), IsBadInput("--max-seqs"));
  EXPECT_THAT(Parse({"m", "second"}), IsBadInput("second"));
}

TEST(Arguments, OtherFlagsKeepTheirValuesAndOrder) {
  EXPECT_THAT(
      Parse({"--port", "80", "--quiet", "--model", "m", "--names", "a", "", "--x=1"}, true),
      IsOkAndHolds(R"({"model":"m","others":["--port","80","--quiet","--names","a","","--x=1"]})"));
}

TEST(Arguments, HelpListsFlags) {
  EXPECT_THAT(Parse({"--help"}), IsOkAndHolds(testing::HasSubstr("Most (also -ms)")));
}

}  // namespace
}  // namespace blockfit
