#include "planner/budget/launch_command.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "quant/base/secrets.h"
#include "quant/base/text.h"

namespace blockfit {

std::string ShellLine(const LaunchCommand& command) {
  std::string line;
  for (const auto& [name, value] : command.environment) {
    absl::StrAppend(&line, name, "=", ShellQuote(value), " ");
  }
  return line + ShellCommand(command.arguments);
}

std::string ShownLine(const LaunchCommand& command) {
  absl::flat_hash_map<std::string, int> uses;
  // The value of the flag or variable `name`, or else a variable that is named after it.
  const auto shown = [&uses](std::string_view name, std::string_view value) {
    if (!NamesSecret(name) && WithoutSecrets(value) == value) return ShellQuote(value);
    std::string variable;
    for (const char c : name) {
      if (absl::ascii_isalpha(c) || !variable.empty()) {
        variable += absl::ascii_isalnum(c) ? absl::ascii_toupper(c) : '_';
      }
    }
    if (variable.empty()) variable = "SECRET";
    const int use = ++uses[variable];
    return absl::StrCat("\"${", variable, use > 1 ? absl::StrCat("_", use) : "", ":?}\"");
  };
  std::vector<std::string> words;
  words.reserve(command.environment.size() + command.arguments.size());
  for (const auto& [name, value] : command.environment) {
    words.push_back(absl::StrCat(name, "=", shown(name, value)));
  }
  std::string_view flag;
  for (const std::string_view word : command.arguments) {
    if (!IsFlagWord(word)) {
      words.push_back(shown(flag, word));
      continue;
    }
    flag = NameIn(word);
    words.push_back(ShellQuote(WithoutSecrets(flag)));
    if (flag != word)
      absl::StrAppend(&words.back(), "=", shown(flag, word.substr(flag.size() + 1)));
  }
  return absl::StrJoin(words, " ");
}

bool IsFlagWord(std::string_view word) {
  return word.size() > 1 && word[0] == '-' && !absl::ascii_isdigit(word[1]) && word[1] != '.';
}

bool IsAssignment(std::string_view word) {
  const std::string_view name = NameIn(word);
  return name.size() < word.size() && !name.empty() && !absl::ascii_isdigit(name[0]) &&
         std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

std::string_view NameIn(std::string_view word) { return word.substr(0, word.find('=')); }

}  // namespace blockfit
