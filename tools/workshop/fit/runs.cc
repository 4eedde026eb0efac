#include "tools/workshop/fit/runs.h"

#include <filesystem>
#include <string_view>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "planner/engine/engine.h"
#include "planner/engine/registry.h"
#include "quant/base/errors.h"
#include "quant/base/file.h"
#include "quant/base/json.h"
#include "quant/base/status_macros.h"
#include "tools/api/command_line/arguments.h"
#include "tools/api/command_line/engine_command.h"
#include "tools/api/environment.h"
#include "tools/api/option.h"
#include "tools/api/plan/question.h"

namespace blockfit {
namespace {

absl::Status ReadIfKnown(const JsonNode& node, std::optional<double>& value) {
  if (!node.present()) return absl::OkStatus();
  ASSIGN_OR_RETURN(value, node.Double());
  return absl::OkStatus();
}

// A run gives its settings as keys, as the words of its serve line, or both.
absl::StatusOr<std::vector<std::string>> WordsOf(const JsonNode& run, const std::string& config) {
  ASSIGN_OR_RETURN(const Engine named, ParseEngine(run["engine"].StringOr("vllm").value_or("")));
  ASSIGN_OR_RETURN(const std::string version, run["engine_version"].Text());
  std::vector<std::string> words = absl::StrSplit(EngineOf(named.kind).flags().commands()[0], ' ');
  words.push_back("--model=" + config);
  ASSIGN_OR_RETURN(const std::vector<std::string> line, ReadStrings(run["args"]));
  words.insert(words.end(), line.begin(), line.end());
  words.push_back(absl::StrCat("--engine=", EngineKindName(named.kind), "@", version));
  words.emplace_back("--suggest=false");
  for (const std::string_view key :
       {"gpu", "gpu_bytes", "tp", "pp", "dtype", "quant", "kv_dtype", "context", "utilization",
        "max_batched_tokens", "max_seqs", "eager"}) {
    if (!run[key].present()) continue;
    ASSIGN_OR_RETURN(const std::string value, run[key].Text());
    const std::string flag = absl::StrReplaceAll(key, {{"_bytes", "-memory"}, {"_", "-"}});
    words.push_back(absl::StrCat("--", flag, "=", value));
  }
  return words;
}

absl::StatusOr<PreparedPlan> PlanOfRun(const JsonNode& run, const std::filesystem::path& folder) {
  static const absl::NoDestructor<Question> kPlan(PlanQuestion());
  ASSIGN_OR_RETURN(const std::string config, run["config"].Text());
  const std::filesystem::path model =
      folder / (absl::StrContains(config, '/') ? ".." : "configs") / config;
  Environment environment({.hub = false});
  ASSIGN_OR_RETURN(std::vector<std::string> words, WordsOf(run, model));
  ASSIGN_OR_RETURN(words, WithoutEngineCommand(kPlan->options(), words, environment));
  ASSIGN_OR_RETURN(const Arguments arguments, ParseArguments("", "", kPlan->options(), words));
  return PreparePlan(arguments.values.root(), environment);
}

absl::StatusOr<Observed> ReadObserved(const JsonNode& log) {
  Observed observed;
  RETURN_IF_ERROR(ReadIfKnown(log["weights_gib"], observed.weights));
  RETURN_IF_ERROR(ReadIfKnown(log["kv_gib"], observed.pool));
  RETURN_IF_ERROR(ReadIfKnown(log["activation_gib"], observed.activation));
  RETURN_IF_ERROR(ReadIfKnown(log["non_torch_gib"], observed.runtime));
  RETURN_IF_ERROR(ReadIfKnown(log["cudagraph_gib"], observed.graphs));
  RETURN_IF_ERROR(ReadIfKnown(log["max_concurrency"], observed.concurrency));
  RETURN_IF_ERROR(ReadIfKnown(log["kv_tokens"], observed.tokens));
  return observed;
}

// "owner/repository" of an address on GitHub.
std::string Publisher(std::string_view address) {
  const std::vector<std::string_view> parts = absl::StrSplit(address, '/');
  return parts.size() > 4 ? absl::StrCat(parts[3], "/", parts[4]) : std::string(address);
}

absl::StatusOr<LoggedRun> ReadRun(const JsonNode& line, const std::filesystem::path& folder) {
  ASSIGN_OR_RETURN(PreparedPlan plan, PlanOfRun(line, folder));
  LoggedRun run = {.model = std::move(plan.model), .request = std::move(plan.request)};
  ASSIGN_OR_RETURN(run.id, line["id"].Text());
  ASSIGN_OR_RETURN(const std::string address, line["source"].Text());
  run.source = Publisher(address);
  ASSIGN_OR_RETURN(run.observed, ReadObserved(line["observed"]));
  if (line["started"].present()) {
    ASSIGN_OR_RETURN(run.started, line["started"].Bool());
  }
  return run;
}

}  // namespace

absl::StatusOr<std::vector<LoggedRun>> ReadRuns(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  std::vector<LoggedRun> runs;
  for (const std::string_view line : absl::StrSplit(text, '\n', absl::SkipWhitespace())) {
    const std::string name = absl::StrCat(path, ", run ", runs.size() + 1);
    ASSIGN_OR_RETURN(const JsonDocument json, JsonDocument::Parse(line, name));
    absl::StatusOr<LoggedRun> run = ReadRun(json.root(), std::filesystem::path(path).parent_path());
    RETURN_IF_ERROR(WithContext(name, run.status()));
    runs.push_back(*std::move(run));
  }
  return runs;
}

}  // namespace blockfit
