#include "tools/cli/engine_command.h"

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "quant/base/errors.h"
#include "quant/base/names.h"

namespace blockfit {
namespace {

constexpr auto kEngineCommands = std::to_array<Named<std::string_view>>({
    {"vllm serve", "vllm"},
    {"python -m vllm.entrypoints.openai.api_server", "vllm"},
    {"sglang serve", "sglang"},
    {"python -m sglang.launch_server", "sglang"},
    {"python -m petals.cli.run_server", "petals"},
});

// A program may have a folder, and Python a version.
bool StandsFor(std::string_view typed, std::string_view word) {
  typed.remove_prefix(typed.rfind('/') + 1);
  return word == "python" ? typed.starts_with(word) : typed == word;
}

bool SetsVariable(std::string_view word) {
  return word.find('=') != std::string_view::npos && absl::ascii_isupper(word.front());
}

}  // namespace

absl::StatusOr<std::vector<std::string>> WithoutEngineCommand(std::span<const std::string> words) {
  std::vector<std::string> rest(words.begin(), words.end());
  for (const auto& [line, engine] : kEngineCommands) {
    const std::vector<std::string_view> command = absl::StrSplit(line, ' ');
    const auto found = std::ranges::search(rest, command, StandsFor);
    if (found.empty()) continue;
    if (found.begin() != rest.begin() && SetsVariable(found.begin()[-1])) {
      const std::string_view variable = found.begin()[-1];
      return BadInput("environment variables are not modelled; plan without {}",
                      variable.substr(0, variable.find('=')));
    }
    rest.erase(found.begin(), found.end());
    // In front, so that an --engine with a version still wins.
    rest.insert(rest.begin(), {absl::StrCat("--engine=", engine), "--serve-line"});
    break;
  }
  return rest;
}

}  // namespace blockfit
