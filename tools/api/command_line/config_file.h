// An engine's YAML file of flags.

#ifndef BLOCKFIT_TOOLS_API_COMMAND_LINE_CONFIG_FILE_H_
#define BLOCKFIT_TOOLS_API_COMMAND_LINE_CONFIG_FILE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "planner/engine/flag_table.h"
#include "quant/base/json.h"

namespace blockfit {

// The words that the engine makes of such a file.
absl::StatusOr<std::vector<std::string>> FlagsInConfigFile(const JsonNode& file,
                                                           const FlagTable& table);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_COMMAND_LINE_CONFIG_FILE_H_
