// Sets what an engine logged, or `measure` read, beside the prediction, and makes a profile of it.

#ifndef BLOCKFIT_PLANNER_CALIBRATE_CALIBRATE_H_
#define BLOCKFIT_PLANNER_CALIBRATE_CALIBRATE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "planner/calibrate/profile.h"
#include "planner/calibrate/startup_log.h"
#include "planner/model/model.h"
#include "planner/plan/request.h"
#include "planner/plan/result.h"
#include "quant/base/json.h"

namespace blockfit {

struct CalibrationTerm {
  enum class Unit : uint8_t { kBytes, kTokens, kRequests, kReal };

  std::string term;  // A key of the plan's JSON, such as "cache_bytes", or a measured format.
  Unit unit = Unit::kBytes;
  double predicted = 0;
  double observed = 0;
  double calibrated = 0;  // Predicted again, with the profile.
};

struct Calibration {
  CalibrationProfile profile;
  std::vector<CalibrationTerm> comparisons;  // One for each term that was observed.
  std::vector<std::string> assumptions;

  // From a log only: the logged run as a request, with the profile applied, and its plan.
  std::optional<PlanRequest> request;
  std::optional<PlanResult> plan;
};

// `given` has the GPU, unless the log gives its memory, and any settings that the log lacks. One
// that contradicts the log is an error, and so is a log that seems to be of another model or GPU.
//
// Each term that the log itemises is corrected to its figure. What then remains of the difference
// in the cache goes to the runtime overhead, so that the profile reproduces the logged cache.
absl::StatusOr<Calibration> Calibrate(const Model& model, const StartupLog& log,
                                      const PlanRequest& given);

// The same for the JSON that `measure` prints, which corrects the weights alone.
absl::StatusOr<Calibration> CalibrateOnMeasurement(const Model& model, const JsonNode& measurement);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_CALIBRATE_CALIBRATE_H_
