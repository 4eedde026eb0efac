// Options that the questions about several GPUs share.

#ifndef BLOCKFIT_TOOLS_API_SEARCH_OPTIONS_H_
#define BLOCKFIT_TOOLS_API_SEARCH_OPTIONS_H_

#include <initializer_list>
#include <string_view>

#include "planner/plan/request.h"
#include "tools/api/option.h"

namespace blockfit {

// Those of `options` that have these names.
Options<PlanRequest> Only(std::initializer_list<std::string_view> names,
                          Options<PlanRequest> options);

// The workload's options, and those of the parallelism that have these names.
Options<PlanRequest> WorkloadOptionsWith(std::initializer_list<std::string_view> parallelism);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_SEARCH_OPTIONS_H_
