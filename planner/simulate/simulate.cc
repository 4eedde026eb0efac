#include "planner/simulate/simulate.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <deque>
#include <random>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "planner/plan/cache_layout.h"
#include "planner/plan/request.h"
#include "planner/plan/result.h"
#include "planner/simulate/scheduler.h"
#include "planner/simulate/tallies.h"
#include "planner/speed/constants.h"
#include "planner/speed/step.h"
#include "planner/workload/trace.h"
#include "planner/workload/traffic.h"
#include "quant/base/cancellation.h"
#include "quant/base/errors.h"
#include "quant/base/status_macros.h"

namespace blockfit {

RequestSource DrawRequests(Traffic traffic, int64_t context, int64_t requests, uint64_t seed) {
  return [traffic = std::move(traffic), context, requests,
          seed](absl::FunctionRef<absl::Status(TracedRequest)> visit) {
    std::mt19937_64 random(seed);
    // The standard library's distributions differ between its makers.
    const auto uniform = [&random] { return static_cast<double>(random() >> 11U) * 0x1p-53; };
    double arrival = 0;
    for (int64_t i = 0; i < requests; ++i) {
      const int64_t input = std::min(traffic.input.Quantile(uniform()), context - 1);
      const int64_t output = std::min(traffic.output.Quantile(uniform()), context - input);
      RETURN_IF_ERROR(visit({arrival, input, output}));
      if (traffic.rate) arrival -= std::log1p(-uniform()) / *traffic.rate;
    }
    return absl::OkStatus();
  };
}

absl::StatusOr<Simulation> Simulate(const PlanResult& plan, const PlanRequest& request,
                                    const RequestSource& source) {
  if (!plan.speed || plan.users == 0 || plan.cache.groups.empty()) {
    return absl::FailedPreconditionError(
        "this set-up has no room for a request of the full context, so the engine would not "
        "start; `plan` says what would fit");
  }
  const Traffic& traffic = plan.speed->traffic;
  if (traffic.phase != Phase::kBoth) return BadInput("a simulation runs both phases together");
  const StepModel steps(*plan.work, SpeedConstants::BuiltIn(), request.acceptance,
                        request.corrections.step_scale);
  Simulation result = {.pages = plan.cache.pages - plan.cache.reserved_pages};

  int64_t count = plan.settings.replicas * plan.settings.dp_attention;
  const int64_t users = traffic.rate ? 0 : request.concurrency;
  if (users > 0) count = std::min(count, users);
  // Staggered users start at the pace at which they will finish.
  const double gap = traffic.arrivals == Arrivals::kStaggered
                         ? static_cast<double>(count) / plan.speed->requests_per_second
                         : 0;
  std::deque<Scheduler> schedulers;
  for (int64_t i = 0; i < count; ++i)
    schedulers.emplace_back(plan, steps, result).SetUsers((users + count - 1 - i) / count, gap);

  int64_t turn = 0;
  RETURN_IF_ERROR(source([&](TracedRequest next) {
    const int64_t tokens = next.input_tokens + next.output_tokens;
    if (tokens > plan.settings.context || PagesPerRequest(plan.cache, tokens) > result.pages) {
      ++result.rejected;
      return CheckCancelled();
    }
    if (next.prefix.empty() && request.shared_prefix > 0) {
      next.prefix = {0};
      next.prefix_block_tokens = request.shared_prefix;
    }
    schedulers[turn++ % count].Offer(std::move(next));
    return CheckCancelled();
  }));
  for (Scheduler& scheduler : schedulers) scheduler.Drain();
  return result;
}

}  // namespace blockfit
