#ifndef BLOCKFIT_TOOLS_API_COMMAND_LINE_ENGINE_COMMAND_H_
#define BLOCKFIT_TOOLS_API_COMMAND_LINE_ENGINE_COMMAND_H_

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/api/command_line/shell.h"
#include "tools/api/environment.h"
#include "tools/api/option_spec.h"

namespace blockfit {

// `words`, with a serve line or a script that came as one word replaced by the engine's command in
// it, as the shell would split that.
absl::StatusOr<std::vector<std::string>> SplitQuotedLine(std::span<const std::string> words,
                                                         const ShellVariables& variables = {});

// The words of `plan`, with a pasted `vllm serve`, `docker run` or another engine's command
// replaced by the flags that say so. A word that the engine would refuse is refused. The engine's
// config file is read through `environment`.
absl::StatusOr<std::vector<std::string>> WithoutEngineCommand(std::span<const OptionSpec> options,
                                                              std::span<const std::string> words,
                                                              const Environment& environment);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_COMMAND_LINE_ENGINE_COMMAND_H_
