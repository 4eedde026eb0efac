#ifndef BLOCKFIT_TOOLS_CLI_ENGINE_COMMAND_H_
#define BLOCKFIT_TOOLS_CLI_ENGINE_COMMAND_H_

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace blockfit {

// The words of `plan`, with a pasted `vllm serve` or another engine's command replaced by the flags
// that say so.
absl::StatusOr<std::vector<std::string>> WithoutEngineCommand(std::span<const std::string> words);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_CLI_ENGINE_COMMAND_H_
