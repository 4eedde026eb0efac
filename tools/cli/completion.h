#ifndef BLOCKFIT_TOOLS_CLI_COMPLETION_H_
#define BLOCKFIT_TOOLS_CLI_COMPLETION_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/api/option_spec.h"

namespace blockfit {

struct CommandSpec {
  std::string_view name;
  std::string_view summary;
  std::vector<OptionSpec> options;
};

// A script that makes `shell` (bash, zsh or fish) complete commands, flags and their choices.
absl::StatusOr<std::string> CompletionScript(std::string_view shell,
                                             std::span<const CommandSpec> commands);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_CLI_COMPLETION_H_
