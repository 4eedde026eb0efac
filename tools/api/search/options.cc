#include "tools/api/search/options.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>

#include "absl/strings/str_split.h"
#include "quant/base/errors.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"
#include "quant/base/units.h"
#include "tools/api/plan/options.h"

namespace blockfit {

Options<PlanRequest> WorkloadOptionsWith(std::initializer_list<std::string_view> parallelism) {
  Options<PlanRequest> options = WorkloadOptions();
  auto& read = std::ranges::find(options, "context", [](const auto& option) {
                 return option.spec.name;
               })->read;
  read = [any = read](const JsonNode& value, Environment& environment, PlanRequest& request) {
    RETURN_IF_ERROR(any(value, environment, request));
    return request.context == kLongestContextThatFits
               ? value.Error("only `plan` finds the longest context; give a number of tokens")
               : absl::OkStatus();
  };
  for (Option<PlanRequest>& option : ParallelismOptions()) {
    if (std::ranges::count(parallelism, option.spec.name) > 0) options.push_back(std::move(option));
  }
  return options;
}

absl::StatusOr<std::vector<GpuChoice>> ReadGpuChoices(const JsonNode& value,
                                                      const GpuCatalogue& catalogue) {
  ASSIGN_OR_RETURN(const std::vector<std::string> items, ReadStrings(value));
  std::vector<GpuChoice> choices;
  int64_t total = 0;
  for (const std::string& item : items) {
    for (const std::string_view part : absl::StrSplit(item, ',', absl::SkipWhitespace())) {
      absl::StatusOr<GpuChoice> choice = ParseGpuChoice(part, catalogue);
      if (!choice.ok()) return value.Locate(choice.status());
      total += choice->count.value_or(1);
      if (total > kMaxGpus)
        return value.Locate(BadInput("that is past the limit of {}", FormatCount(kMaxGpus, "GPU")));
      choices.push_back(*std::move(choice));
    }
  }
  if (choices.empty()) return value.Error("name at least one GPU");
  return choices;
}

absl::StatusOr<std::vector<Gpu>> ReadGpuList(const JsonNode& value, const GpuCatalogue& catalogue) {
  ASSIGN_OR_RETURN(const std::vector<GpuChoice> choices, ReadGpuChoices(value, catalogue));
  std::vector<Gpu> gpus;
  for (const auto& [gpu, count] : choices)
    gpus.insert(gpus.end(), static_cast<size_t>(count.value_or(1)), gpu);
  return gpus;
}

}  // namespace blockfit
