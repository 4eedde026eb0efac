#include "tools/api/search/command.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "planner/budget/launch_command.h"
#include "quant/base/json.h"
#include "quant/base/status_macros.h"
#include "tools/api/environment.h"
#include "tools/api/option.h"
#include "tools/api/option_spec.h"
#include "tools/api/question.h"
#include "tools/report/document.h"

namespace blockfit {
namespace {

// What came as content, and not by name, is shown as the option's placeholder.
std::string CommandOf(const Question& question, const JsonNode& request) {
  std::vector<std::string> words = {"blockfit", std::string(question.info().name)};
  for (const OptionSpec& option : question.options()) {
    const JsonNode value = request[option.name];
    std::vector<std::string> texts =
        ReadStrings(value).value_or(std::vector{std::string(option.value_name)});
    // A model that was loaded already has no word, unless a serve line names it.
    if (option.positional &&
        (texts.empty() ? !request["command"].present() : texts.front().starts_with('{')))
      texts = {std::string(option.value_name)};
    // A script may hold secrets in any form.
    if (option.name == "command" && value.present()) texts = {std::string(option.value_name)};
    const std::string flag = absl::StrCat("--", absl::StrReplaceAll(option.name, {{"_", "-"}}));
    bool after_flag = false;
    for (const std::string& text : texts) {
      if (option.type == OptionType::kFlag) {
        words.push_back(text == "true" ? flag : absl::StrCat(flag, "=", text));
        continue;
      }
      // The variables in front of a pasted command would be taken for the model.
      after_flag = after_flag || IsFlagWord(text);
      if (!option.positional && (option.type != OptionType::kOtherFlags || !after_flag))
        words.push_back(flag);
      words.push_back(text);
    }
  }
  return ShownLine({.arguments = std::move(words)});
}

}  // namespace

Question WithItsCommand(Question plain) {
  const QuestionInfo info = plain.info();
  const std::vector<OptionSpec> options = plain.options();
  return {info, options,
          [plain = std::move(plain)](const JsonNode& request,
                                     Environment& environment) -> absl::StatusOr<Answer> {
            ASSIGN_OR_RETURN(Answer answer, plain.AskUnchecked(request, environment));
            answer.to_document = [command = CommandOf(plain, request),
                                  rest = std::move(answer.to_document)] {
              report::Document document = rest();
              document.Add(report::Heading{"To make this report again"});
              document.Add(report::Code{command});
              return document;
            };
            return answer;
          }};
}

}  // namespace blockfit
