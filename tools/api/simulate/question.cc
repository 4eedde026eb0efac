#include "tools/api/simulate/question.h"

#include <algorithm>
#include <cstdint>
#include <istream>
#include <limits>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "planner/plan/plan.h"
#include "planner/simulate/simulate.h"
#include "planner/workload/trace.h"
#include "quant/base/errors.h"
#include "quant/base/json.h"
#include "quant/base/status_macros.h"
#include "tools/api/environment.h"
#include "tools/api/option.h"
#include "tools/api/option_spec.h"
#include "tools/api/plan/command.h"
#include "tools/api/plan/question.h"
#include "tools/api/plan/traffic.h"
#include "tools/api/search/command.h"
#include "tools/api/simulate/report.h"

namespace blockfit {
namespace {

// Enough for a 99th percentile, and for the start and the end to count for little.
constexpr int64_t kUsualRequests = 10'000;
constexpr int64_t kUsualRequestsOfAUser = 20;
constexpr int64_t kMostUsualRequests = 1'000'000;

// A rate makes the trace's clock run faster or slower, or gives it one.
RequestSource Replay(const TrafficArguments& stated) {
  return [stated](absl::FunctionRef<absl::Status(TracedRequest)> visit) {
    const TraceFile& file = *stated.trace;
    const double own_rate = file.summary.mean_rate;
    int64_t count = 0;
    const auto pace = [&](TracedRequest request) {
      if (stated.rate) {
        request.arrival =
            (own_rate > 0 ? request.arrival * own_rate : static_cast<double>(count)) / *stated.rate;
      }
      const bool wanted = ++count <= stated.requests.value_or(std::numeric_limits<int64_t>::max());
      return wanted ? visit(std::move(request)) : absl::OkStatus();
    };
    return ReadTrace(*file.Open(), file.name, pace).status();
  };
}

absl::StatusOr<Answer> AskSimulate(const JsonNode& object, Environment& environment) {
  int64_t seed = 1;
  if (object["seed"].present()) {
    ASSIGN_OR_RETURN(seed, ReadInteger(object["seed"], 0, JsonNode::kNoMaximum));
  }
  ASSIGN_OR_RETURN(PreparedPlan prepared, PreparePlan(object, environment));
  const Model& model = prepared.model;
  PlanRequest& request = prepared.request;
  const TrafficArguments& stated = prepared.traffic;
  if (!request.traffic) {
    return BadInput("state the workload with --input-tokens and --output-tokens, or --trace");
  }
  request.suggest = false;
  ASSIGN_OR_RETURN(PlanResult plan, Plan(model, request));
  const int64_t requests = stated.requests.value_or(
      std::clamp(kUsualRequestsOfAUser * request.concurrency, kUsualRequests, kMostUsualRequests));
  const RequestSource source =
      stated.trace ? Replay(stated)
                   : DrawRequests(*request.traffic, plan.settings.context, requests, seed);
  ASSIGN_OR_RETURN(Simulation simulation, Simulate(plan, request, source));
  std::string doubt = prepared.Doubt(plan);
  const auto run = std::make_shared<const SimulatedRun>(
      SimulatedRun{model.name(), std::move(plan), std::move(simulation), std::move(doubt)});
  return Answer{.to_json = [run] { return run->Json(); },
                .to_document = [run] { return run->Report(); },
                .check_failure = run->Failure(),
                .to_rows = [run] { return run->Timeline(); }};
}

}  // namespace

Question SimulateQuestion() {
  std::vector<OptionSpec> options = PlanQuestion().options();
  std::erase_if(options, [](const OptionSpec& option) {
    return option.name == "suggest" || option.name == "phase" || option.name == "command";
  });
  options.push_back({.name = "seed",
                     .type = OptionType::kInteger,
                     .value_name = "N",
                     .help = "Of the lengths and arrivals that are drawn; 1 by default"});
  return WithItsCommand(
      WithCommand({{.name = "simulate",
                    .summary = "Replay a workload through the engine's scheduling",
                    .check = "Exit with 1 if a limit is missed or a request is refused",
                    .slow = true},
                   options,
                   AskSimulate}));
}

}  // namespace blockfit
