// The forms of `place`'s answer when blocks may spill. `offload` reads the JSON one.

#ifndef BLOCKFIT_TOOLS_API_OFFLOAD_SPILL_REPORT_H_
#define BLOCKFIT_TOOLS_API_OFFLOAD_SPILL_REPORT_H_

#include <string>

#include "boost/json.hpp"
#include "planner/export/spill.h"
#include "tools/report/document.h"

namespace blockfit {

boost::json::object SpillToJson(const SpillResult& result);

report::Document SpillReport(const std::string& model_name, const SpillResult& result);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_OFFLOAD_SPILL_REPORT_H_
