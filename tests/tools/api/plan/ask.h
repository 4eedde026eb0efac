// Asks `plan` as the command does.

#ifndef BLOCKFIT_TESTS_TOOLS_API_PLAN_ASK_H_
#define BLOCKFIT_TESTS_TOOLS_API_PLAN_ASK_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_split.h"
#include "tests/support/status.h"
#include "tools/api/command_line/arguments.h"
#include "tools/api/command_line/engine_command.h"
#include "tools/api/plan/question.h"

namespace blockfit {

inline absl::StatusOr<Answer> AskWords(const std::vector<std::string>& words,
                                       SourcePolicy policy = {.hub = false}) {
  static const auto* const kQuestion = new Question(PlanQuestion());
  Environment environment(policy);
  ASSIGN_OR_RETURN(const std::vector<std::string> split, SplitQuotedLine(words));
  ASSIGN_OR_RETURN(const std::vector<std::string> flags,
                   WithoutEngineCommand(kQuestion->options(), split, environment));
  ASSIGN_OR_RETURN(const Arguments arguments,
                   ParseArguments("plan", "", kQuestion->options(), flags));
  return kQuestion->Ask(arguments.values.root(), environment);
}

// The words of `line` are parted by single spaces.
inline absl::StatusOr<Answer> Ask(std::string_view line, SourcePolicy policy = {.hub = false}) {
  return AskWords(absl::StrSplit(line, ' '), policy);
}

inline boost::json::object Json(std::string_view line) {
  const absl::StatusOr<Answer> answer = Ask(line);
  EXPECT_OK(answer) << line;
  return answer.ok() ? answer->to_json() : boost::json::object();
}

inline std::string Launch(std::string_view line) {
  return Json(line).at("launch_line").as_string().c_str();
}

}  // namespace blockfit

#endif  // BLOCKFIT_TESTS_TOOLS_API_PLAN_ASK_H_
