#include "tools/api/command_line/shell.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "planner/budget/launch_command.h"
#include "quant/base/errors.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"
#include "quant/base/text.h"

namespace blockfit {
namespace {

absl::Status NotPlain(std::string_view what) {
  return BadInput("the command is not one plain command: it has {}", what);
}

class ScriptReader {
 public:
  ScriptReader(std::string_view script, const ShellVariables& variables)
      : rest_(script), variables_(variables) {}

  absl::StatusOr<std::vector<std::vector<std::string>>> Read() && {
    while (!rest_.empty()) RETURN_IF_ERROR(ReadUnquoted());
    EndCommand();
    return std::move(commands_);
  }

 private:
  char Next() { return std::exchange(rest_, rest_.substr(1)).front(); }

  std::string_view Until(size_t end) {
    end = std::min(end, rest_.size());
    return std::exchange(rest_, rest_.substr(end)).substr(0, end);
  }

  bool SkipContinuation() {
    return absl::ConsumePrefix(&rest_, "\\\n") || absl::ConsumePrefix(&rest_, "\\\r\n");
  }

  void Add(std::string_view text) {
    word_ += text;
    in_word_ = true;
  }

  void EndWord() {
    if (!std::exchange(in_word_, false)) return;
    std::string word = std::exchange(word_, "");
    if (!std::exchange(redirects_, false)) words_.push_back(std::move(word));
  }

  void EndCommand() {
    EndWord();
    if (words_.empty()) return;
    const auto assigned = std::span(words_).subspan(words_[0] == "export" ? 1 : 0);
    if (std::ranges::all_of(assigned, IsAssignment)) {
      for (const std::string& word : assigned) {
        assigned_[NameIn(word)] = word.substr(NameIn(word).size() + 1);
      }
    }
    commands_.push_back(std::exchange(words_, {}));
  }

  std::optional<std::string> Value(const std::string& name) const {
    if (const auto found = assigned_.find(name); found != assigned_.end()) return found->second;
    return variables_ ? variables_(name) : std::nullopt;
  }

  // What follows a dollar sign: NAME, {NAME}, {NAME:-DEFAULT} or {NAME:?MESSAGE}.
  absl::StatusOr<std::string> ReadVariable() {
    if (rest_.starts_with('(')) return NotPlain("a command inside $( )");
    const bool braced = absl::ConsumePrefix(&rest_, "{");
    const auto in_name = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
    const std::string name(Until(std::ranges::find_if_not(rest_, in_name) - rest_.begin()));
    if (!braced && name.empty() && rest_.find_first_of("@*") != 0) return "$";
    std::optional<std::string> value = Value(name);
    if (braced) {
      std::string_view form = Until(rest_.find('}'));
      if (!absl::ConsumePrefix(&rest_, "}")) return NotPlain("an open ${");
      if (absl::ConsumePrefix(&form, ":") && value == "") value.reset();
      if (form.starts_with('-') && !absl::StrContains(form, '$')) {
        value = value.value_or(std::string(form.substr(1)));
      } else if (!form.empty() && !form.starts_with('?')) {
        return NotPlain("a ${ } that computes its value");
      }
    }
    if (!value) return BadInput("the command uses ${}, which is not set", Abbreviate(name));
    expanded_bytes_ += std::ssize(*value);
    if (expanded_bytes_ > kMaxConfigBytes) return NotPlain("variables that grow past the limit");
    return *std::move(value);
  }

  absl::Status ReadDoubleQuoted() {
    Add("");
    while (!absl::ConsumePrefix(&rest_, "\"")) {
      if (SkipContinuation()) continue;
      if (rest_.empty()) return NotPlain("an open quote");
      const char next = Next();
      if (next == '`') return NotPlain("a command inside backquotes");
      if (next == '$') {
        ASSIGN_OR_RETURN(const std::string value, ReadVariable());
        Add(value);
      } else {
        word_ += next == '\\' && rest_.find_first_of("$`\"\\") == 0 ? Next() : next;
      }
    }
    return absl::OkStatus();
  }

  // Outside quotes a value is split at blanks, unless it is being assigned.
  absl::Status ReadUnquotedVariable() {
    ASSIGN_OR_RETURN(const std::string value, ReadVariable());
    const bool whole = IsAssignment(word_);
    for (const char letter : value) {
      if (!whole && absl::ascii_isspace(letter)) {
        EndWord();
      } else {
        Add({&letter, 1});
      }
    }
    return absl::OkStatus();
  }

  // The number before it and the word after it belong to the redirection.
  void ReadRedirection() {
    if (std::ranges::all_of(word_, absl::ascii_isdigit)) {
      word_.clear();
      in_word_ = false;
    }
    EndWord();
    Until(rest_.find_first_not_of("<>&"));
    redirects_ = true;
  }

  absl::Status ReadUnquoted() {
    if (SkipContinuation()) return absl::OkStatus();
    const char next = Next();
    if (next == '"') return ReadDoubleQuoted();
    if (next == '$') return ReadUnquotedVariable();
    if (absl::StrContains("`()", next)) return NotPlain("an unquoted bracket or backquote");
    if (next == '\'') {
      Add(Until(rest_.find('\'')));
      if (!absl::ConsumePrefix(&rest_, "'")) return NotPlain("an open quote");
    } else if (next == '\\') {
      if (!rest_.empty()) Add(Until(1));
    } else if (next == '#' && !in_word_) {
      Until(rest_.find('\n'));
    } else if (next == '~' && !in_word_ && rest_.starts_with('/')) {
      Add(Value("HOME").value_or("~"));
    } else if (next == '<' || next == '>' || (next == '&' && rest_.starts_with('>'))) {
      ReadRedirection();
    } else if (absl::StrContains("\n;&|", next)) {
      EndCommand();
    } else if (absl::ascii_isspace(next)) {
      EndWord();
    } else {
      Add({&next, 1});
    }
    return absl::OkStatus();
  }

  std::string_view rest_;
  const ShellVariables& variables_;
  absl::flat_hash_map<std::string, std::string> assigned_;
  int64_t expanded_bytes_ = 0;
  std::vector<std::vector<std::string>> commands_;
  std::vector<std::string> words_;
  std::string word_;
  bool in_word_ = false;  // A word may be empty, if it is quoted.
  bool redirects_ = false;
};

}  // namespace

absl::StatusOr<std::vector<std::vector<std::string>>> SplitScript(std::string_view script,
                                                                  const ShellVariables& variables) {
  return ScriptReader(script, variables).Read();
}

}  // namespace blockfit
