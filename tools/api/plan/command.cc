#include "tools/api/plan/command.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "boost/json.hpp"
#include "planner/model/model.h"
#include "quant/base/json.h"
#include "quant/base/status_macros.h"
#include "tools/api/command_line/arguments.h"
#include "tools/api/command_line/engine_command.h"
#include "tools/api/environment.h"
#include "tools/api/option.h"
#include "tools/api/option_spec.h"
#include "tools/api/question.h"

namespace blockfit {
namespace {

// A model that came with the request stands for the one that the line names, such as a mounted
// path.
class CommandEnvironment final : public Environment {
 public:
  CommandEnvironment(Environment& outer, const JsonNode& request, const JsonNode& expanded)
      : Environment(outer.policy(), outer.progress()),
        outer_(outer),
        request_(request),
        expanded_(expanded) {}

  absl::StatusOr<Model> LoadModel(const JsonNode& request) override {
    const bool replaced = request.raw() == expanded_.raw() && outer_.HasModel(request_);
    return outer_.LoadModel(replaced ? request_ : request);
  }

 private:
  Environment& outer_;
  const JsonNode& request_;
  const JsonNode& expanded_;
};

// The request's other keys count as flags after the line, and so override it. The line sees none of
// this process's variables, since it may have come over the network.
absl::StatusOr<JsonDocument> ExpandCommand(const Question& plain, const JsonNode& request,
                                           const Environment& environment) {
  ASSIGN_OR_RETURN(const std::vector<std::string> line, ReadStrings(request["command"]));
  ASSIGN_OR_RETURN(std::vector<std::string> words, SplitQuotedLine(line));
  if (environment.HasModel(request)) words.emplace_back("--model=MODEL");
  boost::json::object whole_values;
  for (const OptionSpec& option : plain.options()) {
    const JsonNode value = request[option.name];
    if (!value.present() || option.name == "model") continue;
    if (option.type == OptionType::kOtherFlags) return value.Error("put these in the command");
    if (const absl::StatusOr<std::string> text = value.Text(); text.ok() && !text->empty()) {
      words.push_back(absl::StrCat(FlagName(option), "=", *text));
    } else {
      whole_values[option.name] = *value.raw();
    }
  }
  ASSIGN_OR_RETURN(words, WithoutEngineCommand(plain.options(), words, environment));
  ASSIGN_OR_RETURN(const Arguments arguments,
                   ParseArguments("blockfit plan", "", plain.options(), words));
  if (!arguments.values.root()["serve_line"].present()) {
    return request["command"].Locate(
        absl::InvalidArgumentError("it starts no engine, as `vllm serve MODEL` does"));
  }
  for (const auto& member : arguments.values.root().raw()->get_object())
    whole_values.insert(member);
  return JsonDocument(std::move(whole_values), "");
}

}  // namespace

Question WithCommand(Question plain) {
  const QuestionInfo info = plain.info();
  std::vector<OptionSpec> options = plain.options();
  options.push_back({.name = "command",
                     .type = OptionType::kList,
                     .value_name = "LINE",
                     .help = "An engine's whole command, as one line or as its words"});
  return {info, options,
          [plain = std::move(plain)](const JsonNode& request,
                                     Environment& environment) -> absl::StatusOr<Answer> {
            if (!request["command"].present()) return plain.AskUnchecked(request, environment);
            ASSIGN_OR_RETURN(const JsonDocument document,
                             ExpandCommand(plain, request, environment));
            const JsonNode expanded = document.root();
            CommandEnvironment inner(environment, request, expanded);
            return plain.AskUnchecked(expanded, inner);
          }};
}

}  // namespace blockfit
