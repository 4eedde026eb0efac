#ifndef BLOCKFIT_TOOLS_API_COMMAND_LINE_ARGUMENTS_H_
#define BLOCKFIT_TOOLS_API_COMMAND_LINE_ARGUMENTS_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "quant/base/json.h"
#include "tools/api/option_spec.h"

namespace blockfit {

// "--max-seqs" for the option "max_seqs".
std::string FlagName(const OptionSpec& option);

// The option that has this flag or alias; or null.
const OptionSpec* FindOption(std::span<const OptionSpec> options, std::string_view flag);

struct Arguments {
  std::string help;     // Set if it was asked for, and then there is nothing to run.
  JsonDocument values;  // An object with a key for each option given; numbers are strings.
};

// Reads the words that follow `command`, such as "blockfit size". Flags take '_' for '-'.
absl::StatusOr<Arguments> ParseArguments(std::string_view command, std::string_view summary,
                                         std::span<const OptionSpec> options,
                                         std::span<const std::string> words);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_COMMAND_LINE_ARGUMENTS_H_
