// The layouts of one way to run a workload, and the smallest of them on one GPU.

#ifndef BLOCKFIT_PLANNER_SEARCH_SPACE_H_
#define BLOCKFIT_PLANNER_SEARCH_SPACE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "planner/model/model.h"
#include "planner/plan/request.h"
#include "planner/search/search.h"

namespace blockfit {

struct SearchSpace {
  // The shape of one replica.
  struct Layout {
    int64_t gpus() const { return tp * pp; }

    int64_t tp = 1;
    int64_t pp = 1;
  };

  PlanRequest request;
  std::vector<Layout> layouts;  // From the smallest up.
  // Each rank runs attention for requests of its own.
  bool attention_per_rank = false;
  std::vector<std::string> change;
};

SearchSpace MakeSearchSpace(const Model& model, PlanRequest request, int64_t blocks,
                            int64_t max_gpus);

// Fails if the workload cannot be planned on that GPU; nullopt if nothing fits within `max_gpus`.
absl::StatusOr<std::optional<Deployment>> SmallestIn(const Model& model, const SearchSpace& space,
                                                     const SearchCandidate& candidate,
                                                     int64_t max_gpus);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_SEARCH_SPACE_H_
