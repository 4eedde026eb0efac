// Sets the results of `vllm bench serve` or SGLang's benchmark beside the predicted speed.

#ifndef BLOCKFIT_PLANNER_CALIBRATE_BENCHMARK_H_
#define BLOCKFIT_PLANNER_CALIBRATE_BENCHMARK_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "planner/calibrate/calibrate.h"
#include "planner/model/model.h"
#include "planner/plan/request.h"

namespace blockfit {

// Whether `text` has such results: the printed table, or the JSON that either tool saves.
bool IsBenchmark(std::string_view text);

// `given` has the server's GPUs and settings, which a benchmark does not know. One factor on every
// step makes the runs' times per token right on average, and another then their first tokens.
absl::StatusOr<Calibration> CalibrateOnBenchmark(const Model& model, const NamedText& file,
                                                 const PlanRequest& given);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_CALIBRATE_BENCHMARK_H_
