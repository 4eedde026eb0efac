// The options that state a workload and its limits, for every question that judges speed.

#ifndef BLOCKFIT_TOOLS_API_PLAN_TRAFFIC_H_
#define BLOCKFIT_TOOLS_API_PLAN_TRAFFIC_H_

#include <cstdint>
#include <istream>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "planner/model/model.h"
#include "planner/plan/request.h"
#include "planner/workload/trace_summary.h"
#include "planner/workload/traffic.h"
#include "tools/api/option.h"

namespace blockfit {

// A trace that can be read more than once. A file is streamed, whatever its size.
struct TraceFile {
  std::unique_ptr<std::istream> Open() const;

  std::string name;
  std::optional<std::string> text;  // Unset: `name` is its path.
  TraceSummary summary;
};

struct TrafficArguments {
  static Options<TrafficArguments> All();

  // Returns what was assumed. With `engines_context`, a request that has no context gets the
  // engine's default, as a pasted command would, and not that of its longest request.
  absl::StatusOr<std::vector<std::string>> ApplyTo(const Model& model, bool engines_context,
                                                   PlanRequest& request) const;

  std::optional<Lengths> input;
  std::optional<Lengths> output;
  std::shared_ptr<const TraceFile> trace;
  std::optional<int64_t> users;
  std::optional<double> rate;
  std::optional<Arrivals> arrivals;
  std::optional<int64_t> requests;
  std::optional<Phase> phase;
  int64_t shared_prefix = 0;
  std::optional<double> acceptance;
  // Unset if not given, and empty for `none`.
  std::optional<std::vector<LatencyLimit>> ttft;
  std::optional<std::vector<LatencyLimit>> tpot;
};

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_PLAN_TRAFFIC_H_
