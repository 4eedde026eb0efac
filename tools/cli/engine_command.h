#ifndef BLOCKFIT_TOOLS_CLI_ENGINE_COMMAND_H_
#define BLOCKFIT_TOOLS_CLI_ENGINE_COMMAND_H_

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/api/option_spec.h"

namespace blockfit {

// `words`, with a serve line that came as one word split as the shell would split it. Variables
// are expanded, and no command is run.
absl::StatusOr<std::vector<std::string>> SplitQuotedLine(std::span<const std::string> words);

// The words of `plan`, with a pasted `vllm serve` or another engine's command replaced by the flags
// that say so. A word that the engine would refuse is refused.
absl::StatusOr<std::vector<std::string>> WithoutEngineCommand(std::span<const OptionSpec> options,
                                                              std::span<const std::string> words);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_CLI_ENGINE_COMMAND_H_
