#ifndef BLOCKFIT_PLANNER_PLAN_PLAN_H_
#define BLOCKFIT_PLANNER_PLAN_PLAN_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "planner/model/model.h"
#include "planner/plan/request.h"
#include "planner/plan/result.h"

namespace blockfit {

// What a request without `gpus_per_node` assumes.
inline constexpr int64_t kUsualGpusPerNode = 8;
// The longest context that is tried for a model with no limit of its own.
inline constexpr int64_t kLongestWithoutLimit = 1 << 20;

// Predicts how an engine divides the GPUs' memory, and how many users the
// cache then serves. A set-up that lacks memory is a result, with the verdict
// `no`. One that no amount of memory would mend (heads that do not divide, a
// format that the GPU cannot run) is an error that says what would work.
// Thread-safe.
absl::StatusOr<PlanResult> Plan(const Model& model, const PlanRequest& request);

// The same under other fitted terms, and without suggestions: what tools/workshop/fit tries
// candidates with.
struct FittedTerms;
absl::StatusOr<PlanResult> PlanWithTerms(const Model& model, const PlanRequest& request,
                                         const FittedTerms& terms);

// The tensor-parallel sizes that the model's heads, widths and quantization
// blocks allow under `request`, ascending. Its own `tp` and `gpus` are ignored.
std::vector<int64_t> ValidTensorParallelSizes(const Model& model, const PlanRequest& request);

// Refuses GPUs that are too unequal for the engine to run one replica on.
absl::Status CheckRanksBalance(EngineKind engine, int64_t tp, std::span<const Gpu> gpus);

struct CapacityPoint {
  int64_t context = 0;
  int64_t users = 0;
  int64_t users_low = 0;
  int64_t users_high = 0;
};

// Users at each power of two from 1,024 tokens to the model's maximum, and at
// the request's own context. Each point is a plan of its own.
absl::StatusOr<std::vector<CapacityPoint>> CapacityCurve(const Model& model,
                                                         const PlanRequest& request);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_PLAN_PLAN_H_
