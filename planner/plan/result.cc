#include "planner/plan/result.h"

#include <array>

#include "absl/strings/str_cat.h"
#include "quant/base/names.h"
#include "quant/base/text.h"

namespace blockfit {

std::string_view VerdictName(Verdict verdict) {
  static constexpr auto kNames = std::to_array<Named<Verdict>>(
      {{"fits", Verdict::kFits}, {"tight", Verdict::kTight}, {"no", Verdict::kNo}});
  return NameOf(kNames, verdict);
}

std::string_view BindingName(Binding binding) {
  static constexpr auto kNames = std::to_array<Named<Binding>>({
      {"weights", Binding::kWeights},
      {"cache", Binding::kCache},
      {"state", Binding::kState},
      {"sequences", Binding::kSequences},
      {"startup", Binding::kStartup},
  });
  return NameOf(kNames, binding);
}

std::string_view CacheGroupKindName(CacheGroupKind kind) {
  static constexpr std::array<std::string_view, 4> kNames = {"full", "sliding", "chunked",
                                                             "recurrent"};
  return kNames[static_cast<size_t>(kind)];
}

std::string ShellLine(const LaunchCommand& command) {
  std::string line;
  for (const auto& [name, value] : command.environment) {
    absl::StrAppend(&line, name, "=", ShellQuote(value), " ");
  }
  return line + ShellCommand(command.arguments);
}

}  // namespace blockfit
