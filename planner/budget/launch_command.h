// A command line: its words, and how it is shown.

#ifndef BLOCKFIT_PLANNER_BUDGET_LAUNCH_COMMAND_H_
#define BLOCKFIT_PLANNER_BUDGET_LAUNCH_COMMAND_H_

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace blockfit {

// Starts one replica.
struct LaunchCommand {
  std::vector<std::pair<std::string, std::string>> environment;
  std::vector<std::string> arguments;
};

// The command as one line for a POSIX shell, with every word quoted as needed.
std::string ShellLine(const LaunchCommand& command);
// The same for reports, which get shared. In each secret's place stands a variable, as in
// "${API_KEY:?}", so that the shell stops if it is unset.
std::string ShownLine(const LaunchCommand& command);

// Whether a word is a flag, and not a value such as -1.
bool IsFlagWord(std::string_view word);
// Whether a word is NAME=VALUE, which sets a variable if it stands in front of a command.
bool IsAssignment(std::string_view word);
// A flag or variable without its "=VALUE".
std::string_view NameIn(std::string_view word);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_BUDGET_LAUNCH_COMMAND_H_
