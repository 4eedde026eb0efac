#include "planner/plan/planned_traffic.h"

#include <algorithm>
#include <cstdint>

#include "absl/status/statusor.h"
#include "planner/inventory/inventory.h"
#include "planner/model/model.h"
#include "planner/plan/request.h"
#include "planner/workload/traffic.h"
#include "quant/base/errors.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"
#include "quant/base/units.h"

namespace blockfit {

absl::StatusOr<PlanRequest> WithTrafficLengths(const Model& model, PlanRequest request) {
  if (!request.traffic) return request;
  Traffic& traffic = *request.traffic;
  ASSIGN_OR_RETURN(const Inventory* const inventory, model.inventory());
  if (inventory->encoder_only) {
    return BadInput(
        "an encoder's speed is not modelled; give --users and --context for its memory");
  }
  const int64_t context = request.context.value_or(
      std::min({traffic.input.longest() + traffic.output.longest(),
                inventory->max_context.value_or(kMaxContextTokens), kMaxContextTokens}));
  // The two tails seldom meet in one request, so each has to fit beside the other's median.
  const int64_t prompt = traffic.input.Quantile(0.5);
  const int64_t answer = traffic.output.Quantile(0.5);
  const int64_t needed = std::max({traffic.input.longest_stated() + answer, prompt + answer,
                                   prompt + traffic.output.longest_stated()});
  if (needed > context) {
    return BadInput("the workload has requests of {} tokens, but the {} is {}", FormatCount(needed),
                    request.context ? "context" : "model's maximum", FormatCount(context));
  }
  if (request.shared_prefix > prompt) {
    return BadInput(
        "a shared prefix of {} tokens is longer than the median prompt, {}; the input tokens "
        "include it",
        FormatCount(request.shared_prefix), FormatCount(prompt));
  }
  traffic.input = traffic.input.CutTo(context - answer);
  traffic.output = traffic.output.CutTo(context - prompt);
  request.context = context;
  if (request.lengths.empty()) request.lengths = RunningLengths(traffic, context);
  return request;
}

}  // namespace blockfit
