#include "planner/plan/plan.h"

#include <algorithm>

#include "absl/container/inlined_vector.h"
#include "planner/plan/assumptions.h"
#include "planner/plan/capacity.h"
#include "planner/plan/fitted_terms.h"
#include "planner/plan/launch.h"
#include "planner/plan/petals.h"
#include "planner/plan/replica.h"
#include "planner/plan/suggest.h"
#include "quant/base/cancellation.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"

namespace blockfit {
namespace {

absl::StatusOr<PlanResult> PlanReplica(const Setup& setup, const FittedTerms& terms) {
  ASSIGN_OR_RETURN(const std::vector<int64_t> partition, ResolvePartition(setup));
  ASSIGN_OR_RETURN(const Replica replica, Replica::Create(setup, terms));
  absl::InlinedVector<Stage, 4> stages;
  int64_t first = 0;
  for (const int64_t blocks : partition) {
    RETURN_IF_ERROR(CheckCancelled());
    stages.push_back(replica.PriceStage(first, first + blocks, setup.stage_gpu(stages.size())));
    first += blocks;
  }
  replica.EqualizePools(stages);
  PlanResult result = JudgeCapacity(replica, stages);
  if (stages.size() > 1) result.link_elements = setup.inventory->hidden_size;
  result.assumptions = ReplicaAssumptions(replica, stages);
  result.launch = ServeCommand(setup);
  return result;
}

}  // namespace

absl::StatusOr<PlanResult> Plan(const Model& model, const PlanRequest& request) {
  absl::StatusOr<PlanResult> result = PlanWithTerms(model, request, FittedTerms::BuiltIn());
  if (result.ok() && request.suggest && result->verdict != Verdict::kFits) {
    result->suggestions = Suggest(model, request, *result);
  }
  return result;
}

absl::StatusOr<PlanResult> PlanWithTerms(const Model& model, const PlanRequest& request,
                                         const FittedTerms& terms) {
  RETURN_IF_ERROR(CheckCancelled());
  ASSIGN_OR_RETURN(const Setup setup, ResolveSetup(model, request));
  return setup.engine() == EngineKind::kPetals ? PlanPetalsServer(setup)
                                               : PlanReplica(setup, terms);
}

std::vector<int64_t> ValidTensorParallelSizes(const Model& model, const PlanRequest& request) {
  // Petals only counts devices.
  if (request.engine.kind == EngineKind::kPetals) return {1, 2, 3, 4, 5, 6, 7, 8};
  // Only these decide, so that the rest of a request may still be unset or wrong.
  const PlanRequest layout = {.engine = request.engine,
                              .gpu = {.memory_bytes = kMaxGpuBytes},
                              .expert_parallel = request.expert_parallel,
                              .dp_attention = request.dp_attention,
                              .quant = request.quant};
  const absl::StatusOr<Setup> setup = ResolveSetup(model, layout);
  return setup.ok() ? ShardableSizes(*setup) : std::vector<int64_t>();
}

absl::StatusOr<std::vector<CapacityPoint>> CapacityCurve(const Model& model,
                                                         const PlanRequest& request) {
  constexpr int64_t kShortest = 1024;
  ASSIGN_OR_RETURN(const Setup setup, ResolveSetup(model, request));
  const int64_t limit =
      std::min(setup.inventory->max_context.value_or(kLongestWithoutLimit), kMaxContextTokens);
  std::vector<int64_t> contexts = {setup.settings.context, limit};
  for (int64_t tokens = kShortest; tokens < limit; tokens *= 2) contexts.push_back(tokens);
  std::ranges::sort(contexts);
  contexts.erase(std::ranges::unique(contexts).begin(), contexts.end());

  PlanRequest point = request;
  point.suggest = false;
  point.lengths.clear();
  std::vector<CapacityPoint> curve;
  for (const int64_t context : contexts) {
    point.context = context;
    ASSIGN_OR_RETURN(const PlanResult plan, Plan(model, point));
    curve.push_back({context, plan.users, plan.users_low, plan.users_high});
  }
  return curve;
}

}  // namespace blockfit
