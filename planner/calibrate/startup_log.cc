#include "planner/calibrate/startup_log.h"

#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "planner/engine/engine.h"
#include "planner/plan/request.h"
#include "quant/base/errors.h"

namespace blockfit {

absl::StatusOr<StartupLog> ReadStartupLog(std::string_view text, std::string_view file_name) {
  absl::Status errors;
  for (const EngineKind kind : EngineKinds()) {
    if (!EngineOf(kind).traits().reads_logs) continue;
    absl::StatusOr<StartupLog> log = EngineOf(kind).ReadLog(text, file_name);
    if (log.ok()) {
      log->engine = kind;
      return log;
    }
    // An error of the file itself is the same for every engine.
    if (errors.message() == log.status().message()) continue;
    errors =
        errors.ok() ? log.status() : BadInput("{}\n{}", errors.message(), log.status().message());
  }
  return errors;
}

}  // namespace blockfit
