// Decides whether a log is of the model that is being calibrated.
//
// A name alone cannot: people serve fine-tunes, mirrors and folders called "/model". So the log's
// figures must also be the model's, and the less its name says, the closer they must be.

#ifndef BLOCKFIT_PLANNER_CALIBRATE_LOGGED_MODEL_H_
#define BLOCKFIT_PLANNER_CALIBRATE_LOGGED_MODEL_H_

#include <span>

#include "absl/status/status.h"
#include "planner/calibrate/calibrate.h"
#include "planner/calibrate/startup_log.h"
#include "planner/model/model.h"

namespace blockfit {

// Refuses a log that names a model of another family. Call it before planning the logged run, whose
// settings may make no sense for `model`.
absl::Status CheckLoggedName(const Model& model, const StartupLog& log);

// Refuses a log whose weights, or whose tokens in a cache of the logged size, are not the model's.
absl::Status CheckLoggedFigures(const Model& model, const StartupLog& log,
                                std::span<const CalibrationTerm> comparisons);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_CALIBRATE_LOGGED_MODEL_H_
