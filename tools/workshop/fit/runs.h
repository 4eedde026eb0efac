// Published vLLM start-ups: a folder with runs.jsonl and configs/NAME/config.json
// (docs/accuracy.md).

#ifndef BLOCKFIT_TOOLS_WORKSHOP_FIT_RUNS_H_
#define BLOCKFIT_TOOLS_WORKSHOP_FIT_RUNS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "planner/model/model.h"
#include "planner/plan/request.h"

namespace blockfit {

// What the log of the first rank gave. Sizes are in GiB, as logged.
struct Observed {
  std::optional<double> weights;
  std::optional<double> pool;
  std::optional<double> activation;
  std::optional<double> runtime;
  std::optional<double> graphs;
  std::optional<double> concurrency;
};

struct LoggedRun {
  std::string id;
  std::string family;  // Runs that are held out together.
  Model model;
  PlanRequest request;
  std::optional<bool> started;
  Observed observed;
};

absl::StatusOr<std::vector<LoggedRun>> ReadRuns(const std::string& folder);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_WORKSHOP_FIT_RUNS_H_
