#include "tools/api/search/options.h"

#include <algorithm>
#include <utility>

#include "absl/status/status.h"
#include "quant/base/json.h"
#include "quant/base/status_macros.h"
#include "tools/api/environment.h"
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

}  // namespace blockfit
