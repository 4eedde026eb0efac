// Options that the questions about several GPUs share.

#ifndef BLOCKFIT_TOOLS_API_SEARCH_OPTIONS_H_
#define BLOCKFIT_TOOLS_API_SEARCH_OPTIONS_H_

#include <initializer_list>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "planner/hardware/catalogue.h"
#include "planner/plan/request.h"
#include "quant/base/json.h"
#include "tools/api/option.h"

namespace blockfit {

// The workload's options, and those of the parallelism that have these names.
Options<PlanRequest> WorkloadOptionsWith(std::initializer_list<std::string_view> parallelism);

// "h100", "2xl4,16GiB", or a list of such.
absl::StatusOr<std::vector<GpuChoice>> ReadGpuChoices(const JsonNode& value,
                                                      const GpuCatalogue& catalogue);

// The same, with each count written out.
absl::StatusOr<std::vector<Gpu>> ReadGpuList(const JsonNode& value, const GpuCatalogue& catalogue);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_SEARCH_OPTIONS_H_
