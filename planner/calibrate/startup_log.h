#ifndef BLOCKFIT_PLANNER_CALIBRATE_STARTUP_LOG_H_
#define BLOCKFIT_PLANNER_CALIBRATE_STARTUP_LOG_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "planner/engine/startup_log.h"

namespace blockfit {

// Gives the log to each engine that reads logs. If none takes it, the error quotes the
// lines that are needed. `file_name` is for messages.
absl::StatusOr<StartupLog> ReadStartupLog(std::string_view text, std::string_view file_name);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_CALIBRATE_STARTUP_LOG_H_
