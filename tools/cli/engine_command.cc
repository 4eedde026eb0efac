#include "tools/cli/engine_command.h"

#include <wordexp.h>

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "planner/engine/engine.h"
#include "planner/plan/flag_checks.h"
#include "planner/plan/request.h"
#include "quant/base/errors.h"
#include "quant/base/names.h"
#include "quant/base/status_macros.h"
#include "tools/api/option_spec.h"
#include "tools/cli/arguments.h"

namespace blockfit {
namespace {

// A program may have a folder, and Python a version.
bool StandsFor(std::string_view typed, std::string_view word) {
  typed.remove_prefix(typed.rfind('/') + 1);
  return word == "python" ? typed.starts_with(word) : typed == word;
}

// A word of `env`, `nohup`, `exec`, `sudo` or `uv run`, which only start what follows.
bool IsLauncher(std::string_view word) {
  return word == "env" || word == "nohup" || word == "exec" || word == "sudo" || word == "uv" ||
         word == "run";
}

struct EngineCommand {
  EngineKind engine;
  size_t begin;
  size_t end;
};

std::optional<EngineCommand> FindCommand(std::span<const std::string> words) {
  for (const EngineKind engine : EngineKinds()) {
    for (const std::string_view line : EngineOf(engine).flags().commands()) {
      const std::vector<std::string_view> command = absl::StrSplit(line, ' ');
      const auto found = std::ranges::search(words, command, StandsFor);
      const auto begin = static_cast<size_t>(found.begin() - words.begin());
      if (!found.empty()) return EngineCommand{engine, begin, begin + found.size()};
    }
  }
  return std::nullopt;
}

// blockfit's options have every engine's spellings as aliases, but a line may use only its own.
absl::Status CheckSpelling(std::string_view flag, const OptionSpec* option, EngineKind engine) {
  if (option != nullptr && SameName(FlagName(*option), flag)) return absl::OkStatus();
  const FlagTable& table = EngineOf(engine).flags();
  const EngineFlag* const known = table.Find(flag);
  if (known == nullptr) return CheckNotAnotherEngines(flag, engine);
  if (table.flexible() || known->name == flag) return absl::OkStatus();
  return BadInput("{} would refuse {}, which it spells {}", EngineTitle(engine), flag, known->name);
}

// `format` and `check` are the command line's own, and are not among the question's options.
void SpellOut(std::span<const OptionSpec> options, const FlagTable& table, std::string& word) {
  const std::string_view flag = NameIn(word);
  if (flag == "--format" || flag == "--check" || FindOption(options, flag) != nullptr ||
      table.Find(flag) != nullptr)
    return;
  if (const EngineFlag* const whole = table.Complete(flag))
    word.replace(0, flag.size(), whole->name);
}

absl::Status CheckSameEngine(std::span<const std::string> words, EngineKind engine) {
  for (size_t i = 0; i < words.size(); ++i) {
    if (NameIn(words[i]) != "--engine") continue;
    const bool apart = words[i] == "--engine" && i + 1 < words.size();
    const absl::StatusOr<Engine> named =
        ParseEngine(apart ? words[i + 1] : words[i].substr(words[i].find('=') + 1));
    if (named.ok() && named->kind != engine) {
      return BadInput("--engine names {}, but the pasted command is {}'s", EngineTitle(named->kind),
                      EngineTitle(engine));
    }
  }
  return absl::OkStatus();
}

// An engine's flags are read after blockfit's own, so one that a later option overrides has to go.
void DropOverridden(std::span<const OptionSpec> options, std::vector<std::string>& words) {
  absl::flat_hash_set<std::string_view> set_later;
  for (size_t i = words.size(); i-- > 0;) {
    if (!IsFlagWord(words[i])) continue;
    if (const OptionSpec* const option = FindOption(options, NameIn(words[i]))) {
      set_later.insert(option->name);
      continue;
    }
    for (const EngineKind engine : EngineKinds()) {
      const EngineFlag* const known = EngineOf(engine).flags().Find(NameIn(words[i]));
      if (known == nullptr || !set_later.contains(known->sets)) continue;
      const bool has_value = known->to.empty() && NameIn(words[i]) == words[i];
      const auto first = words.begin() + static_cast<ptrdiff_t>(i);
      words.erase(first, first + (has_value ? 2 : 1));
      break;
    }
  }
}

}  // namespace

absl::StatusOr<std::vector<std::string>> SplitQuotedLine(std::span<const std::string> words) {
  std::vector<std::string> split;
  for (const std::string& word : words) {
    const std::vector<std::string> parts =
        absl::StrSplit(word, absl::ByAnyChar(" \t\r\n\\"), absl::SkipEmpty());
    if (!FindCommand(parts)) {
      split.push_back(word);
      continue;
    }
    const std::string line =
        absl::StrReplaceAll(absl::StripAsciiWhitespace(word), {{"\\\r\n", ""}, {"\\\n", ""}});
    wordexp_t expanded = {};
    // NOLINTNEXTLINE(concurrency-mt-unsafe): the command has one thread here.
    const int fault = wordexp(line.c_str(), &expanded, WRDE_NOCMD | WRDE_UNDEF);
    if (fault != 0) {
      return BadInput("the quoted command {}",
                      fault == WRDE_BADVAL
                          ? "uses a variable that is not set"
                          : "is not one plain command: look for a line that does not end in a "
                            "backslash, an open quote, or an unquoted | & ; < > ( ) { }");
    }
    split.insert(split.end(), expanded.we_wordv, expanded.we_wordv + expanded.we_wordc);
    wordfree(&expanded);
  }
  return split;
}

absl::StatusOr<std::vector<std::string>> WithoutEngineCommand(std::span<const OptionSpec> options,
                                                              std::span<const std::string> words) {
  std::vector<std::string> rest;
  for (const std::string& word : words) {
    // What is left of a line's continuation, where something other than a shell split the line.
    if (word == "\\" || word == "\n" || word == "\\\n") continue;
    RETURN_IF_ERROR(CheckNotDamaged(word));
    rest.push_back(word);
  }
  if (const std::optional<EngineCommand> command = FindCommand(rest)) {
    RETURN_IF_ERROR(CheckSameEngine(rest, command->engine));
    for (std::string& word : std::span(rest).subspan(command->end)) {
      if (!IsFlagWord(word)) continue;
      SpellOut(options, EngineOf(command->engine).flags(), word);
      const std::string_view flag = NameIn(word);
      RETURN_IF_ERROR(CheckSpelling(flag, FindOption(options, flag), command->engine));
    }
    // These go in front, so that an --engine with a version still wins.
    std::vector<std::string> implied = {absl::StrCat("--engine=", EngineKindName(command->engine)),
                                        "--serve-line"};
    size_t begin = command->begin;
    for (; begin > 0 && (IsAssignment(rest[begin - 1]) || IsLauncher(rest[begin - 1])); --begin) {
      if (IsAssignment(rest[begin - 1]))
        implied.insert(implied.begin(), "--engine-flags=" + rest[begin - 1]);
    }
    rest.erase(rest.begin() + static_cast<ptrdiff_t>(begin),
               rest.begin() + static_cast<ptrdiff_t>(command->end));
    rest.insert(rest.begin(), implied.begin(), implied.end());
  }
  DropOverridden(options, rest);
  return rest;
}

}  // namespace blockfit
