#include "tools/api/search/options.h"

#include <algorithm>
#include <iterator>
#include <vector>

#include "absl/status/status.h"
#include "quant/base/json.h"
#include "quant/base/status_macros.h"
#include "tools/api/environment.h"
#include "tools/api/plan/options.h"

namespace blockfit {

Options<PlanRequest> Only(std::initializer_list<std::string_view> names,
                          Options<PlanRequest> options) {
  std::erase_if(options, [names](const auto& option) {
    return std::ranges::count(names, option.spec.name) == 0;
  });
  return options;
}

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
  std::ranges::move(Only(parallelism, ParallelismOptions()), std::back_inserter(options));
  return options;
}

}  // namespace blockfit
