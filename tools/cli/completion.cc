#include "tools/cli/completion.h"

#include <array>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "fmt/format.h"
#include "quant/base/names.h"
#include "quant/base/status_macros.h"
#include "quant/base/text.h"
#include "tools/api/command_line/arguments.h"
#include "tools/api/option_spec.h"

namespace blockfit {
namespace {

std::string Choices(const OptionSpec& option) { return absl::StrJoin(option.choices, " "); }

// Matches "COMMAND PREVIOUS-WORD". Where no word is offered, the shell offers files.
std::string BashScript(std::span<const CommandSpec> commands) {
  std::string names;
  std::string cases;
  for (const CommandSpec& command : commands) {
    absl::StrAppend(&names, command.name, " ");
    std::string words = "--help";
    for (const OptionSpec& option : command.options) {
      absl::StrAppend(&words, " ", option.positional ? Choices(option) : FlagName(option));
      if (option.positional || option.type == OptionType::kFlag) continue;
      cases += fmt::format("    '{} {}') words={} ;;\n", command.name, FlagName(option),
                           ShellQuote(Choices(option)));
    }
    cases += fmt::format("    '{} '*) words={} ;;\n", command.name, ShellQuote(words));
  }
  return fmt::format(R"sh(_blockfit() {{
  local words='{}--help --version'
  ((COMP_CWORD == 1)) || case "${{COMP_WORDS[1]}} ${{COMP_WORDS[COMP_CWORD - 1]}}" in
{}  esac
  COMPREPLY=($(compgen -W "$words" -- "${{COMP_WORDS[COMP_CWORD]}}"))
}}
complete -o default -F _blockfit blockfit
)sh",
                     names, cases);
}

std::string ZshScript(std::span<const CommandSpec> commands) {
  return "autoload -U bashcompinit && bashcompinit\n" + BashScript(commands);
}

std::string FishScript(std::span<const CommandSpec> commands) {
  std::string script;
  for (const CommandSpec& command : commands) {
    script += fmt::format("complete -c blockfit -n __fish_use_subcommand -f -a {} -d {}\n",
                          command.name, ShellQuote(command.summary));
    for (const OptionSpec& option : command.options) {
      script +=
          fmt::format("complete -c blockfit -n '__fish_seen_subcommand_from {}'", command.name);
      if (!option.positional) {
        script += fmt::format(" -l {} -d {}{}", FlagName(option).substr(2), ShellQuote(option.help),
                              option.type == OptionType::kFlag ? "" : " -r");
      }
      absl::StrAppend(&script, " -a ", ShellQuote(Choices(option)), "\n");
    }
  }
  return script;
}

constexpr auto kShells = std::to_array<Named<decltype(&BashScript)>>(
    {{"bash", BashScript}, {"zsh", ZshScript}, {"fish", FishScript}});

}  // namespace

absl::StatusOr<std::string> CompletionScript(std::string_view shell,
                                             std::span<const CommandSpec> commands) {
  ASSIGN_OR_RETURN(const auto write, ParseName(kShells, "shell", shell));
  return write(commands);
}

}  // namespace blockfit
