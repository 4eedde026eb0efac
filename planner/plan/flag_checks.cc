#include "planner/plan/flag_checks.h"

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "planner/budget/launch_command.h"
#include "planner/engine/engine.h"
#include "quant/base/errors.h"
#include "quant/base/text.h"

namespace blockfit {
namespace {

bool InFlagName(char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_'; }

// What web pages and word processors put in place of a hyphen.
std::string WithPlainDashes(std::string_view word) {
  return absl::StrReplaceAll(word, {{"\u2010", "-"},
                                    {"\u2011", "-"},
                                    {"\u2012", "-"},
                                    {"\u2013", "--"},
                                    {"\u2014", "--"},
                                    {"\u2015", "--"},
                                    {"\u2212", "-"},
                                    {"\uFF0D", "-"}});
}

// And in place of a space, or of nothing.
std::string WithPlainSpaces(std::string_view word) {
  return absl::StrReplaceAll(word, {{"\u00A0", " "},
                                    {"\u2002", " "},
                                    {"\u2003", " "},
                                    {"\u2009", " "},
                                    {"\u200B", " "},
                                    {"\u202F", " "},
                                    {"\u3000", " "},
                                    {"\uFEFF", " "}});
}

}  // namespace

absl::Status CheckNotDamaged(std::string_view word) {
  // JSON and templates may hold anything.
  word = word.substr(0, word.find('{'));
  const std::string spaced = WithPlainSpaces(word);
  const std::string plain = WithPlainDashes(spaced);
  for (size_t i = 0; i + 1 < plain.size(); ++i) {
    const bool starts = i == 0 || absl::ascii_isspace(plain[i - 1]) || plain[i - 1] == '\\';
    const std::string_view rest = std::string_view(plain).substr(i);
    const std::string_view name(rest.begin(), std::ranges::find_if_not(rest, InFlagName));
    if (!starts || !IsFlagWord(name) || name == "--") continue;
    const bool whole = name.size() == rest.size() || !absl::ascii_isspace(rest[name.size()]);
    if (i == 0 && whole && word.starts_with(name)) continue;
    std::string_view cause = "a stray backslash, space or line break";
    if (plain != spaced) cause = "a typographic dash";
    if (spaced != word) cause = "a non-breaking or invisible space";
    return BadInput("{} has {}, so the engine would not read it as a flag; type it again",
                    Abbreviate(name), cause);
  }
  return absl::OkStatus();
}

absl::Status CheckNotAnotherEngines(std::string_view name, EngineKind engine) {
  for (const EngineKind other : EngineKinds()) {
    if (other != engine && EngineOf(other).flags().Find(name) != nullptr) {
      return BadInput("{} is {}'s flag, but the engine is {}", name, EngineTitle(other),
                      EngineTitle(engine));
    }
  }
  return absl::OkStatus();
}

}  // namespace blockfit
