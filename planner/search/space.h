// The layouts of one way to run a workload, and the smallest of them on one GPU.

#ifndef BLOCKFIT_PLANNER_SEARCH_SPACE_H_
#define BLOCKFIT_PLANNER_SEARCH_SPACE_H_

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

struct SearchSpace {
  SearchSpace(const Model& model, PlanRequest workload, int64_t max_gpus,
              std::vector<std::string> flags = {});

  PlanRequest request;
  std::vector<ParallelLayout> layouts;  // From the smallest up.
  std::vector<std::string> change;      // The flags that set it apart from what was requested.
  bool attention_per_rank = false;      // Each rank runs attention for requests of its own.
};

// Fails if the workload cannot be planned on that GPU; nullopt if nothing fits within `max_gpus`.
absl::StatusOr<std::optional<Deployment>> SmallestIn(const Model& model, const SearchSpace& space,
                                                     const SearchCandidate& candidate,
                                                     int64_t max_gpus);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_SEARCH_SPACE_H_
