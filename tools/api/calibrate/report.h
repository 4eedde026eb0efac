// A calibration, as JSON and for people.

#ifndef BLOCKFIT_TOOLS_API_CALIBRATE_REPORT_H_
#define BLOCKFIT_TOOLS_API_CALIBRATE_REPORT_H_

#include <string>

#include "boost/json.hpp"
#include "planner/calibrate/calibrate.h"
#include "planner/model/model.h"
#include "tools/report/document.h"

namespace blockfit {

boost::json::object ToJson(const Calibration& calibration);

// `output` is where the profile was written, or empty.
report::Document CalibrationReport(const Model& model, const Calibration& calibration,
                                   const std::string& output);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_CALIBRATE_REPORT_H_
