// The smallest set-up on one kind of GPU, among the layouts of one way to run a workload.

#ifndef BLOCKFIT_PLANNER_SEARCH_FINDER_H_
#define BLOCKFIT_PLANNER_SEARCH_FINDER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "planner/model/model.h"
#include "planner/plan/layouts.h"
#include "planner/plan/request.h"
#include "planner/search/search.h"

namespace blockfit {

// One way to run a workload, in each of its layouts.
struct SearchSpace {
  SearchSpace(const Model& model, PlanRequest workload, int64_t max_gpus,
              std::vector<std::string> flags = {});

  PlanRequest request;
  std::vector<ParallelLayout> layouts;  // From the smallest up.
  std::vector<std::string> change;      // The flags that set it apart from what was requested.
  bool attention_per_rank = false;      // Each rank runs attention for requests of its own.
  int64_t least_weight_bytes = 0;       // Fewer GPUs than hold these need no plan.
};

// Fails if the workload cannot be planned on this GPU; nullopt if nothing serves it with at most
// `max_gpus` rented.
absl::StatusOr<std::optional<Deployment>> FindSmallest(const Model& model, const SearchSpace& space,
                                                       const SearchCandidate& candidate,
                                                       int64_t max_gpus, int64_t min_replicas);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_SEARCH_FINDER_H_
