#ifndef BLOCKFIT_TOOLS_API_MEASURE_REPORT_H_
#define BLOCKFIT_TOOLS_API_MEASURE_REPORT_H_

#include <string_view>

#include "planner/measure/measure.h"
#include "tools/report/document.h"

namespace blockfit {

report::Document MeasureReport(std::string_view model_name, const MeasureResult& result);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_MEASURE_REPORT_H_
