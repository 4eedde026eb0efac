// Finds the cheapest set-ups that serve a workload within its limits.

#ifndef BLOCKFIT_PLANNER_SEARCH_SEARCH_H_
#define BLOCKFIT_PLANNER_SEARCH_SEARCH_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "planner/hardware/gpu.h"
#include "planner/model/model.h"
#include "planner/plan/request.h"
#include "planner/plan/result.h"

namespace blockfit {

struct SearchCandidate {
  Gpu gpu;
  std::optional<double> price;       // Of `node_gpus` GPUs, in any unit.
  std::optional<int64_t> available;  // In place of `max_gpus`, where it is fewer.
  int64_t node_gpus = 1;             // They are rented in whole nodes of so many.
};

struct SearchRequest {
  static constexpr int64_t kDefaultMaxGpus = 256;

  // The engine, workload and precision. Its GPUs are ignored. `tp`, `pp` and
  // `gpus_per_node` narrow the search where they are set.
  PlanRequest workload;
  std::vector<SearchCandidate> candidates;
  int64_t max_gpus = kDefaultMaxGpus;
  // Also try other precisions, expert parallelism, and prefill apart from decoding.
  bool alternatives = true;
  int64_t min_replicas = 1;
  // A card that cannot meet the workload's limits, or whose rates are not known, is not left out:
  // its smallest set-up that has room comes after all that do meet them.
  bool soft_limits = false;
};

// A set-up whose verdict is `fits`.
struct Deployment {
  // Plan() gives `plan` for this.
  PlanRequest request;
  PlanResult plan;
  std::optional<double> price;  // Of all its GPUs.
  // For an alternative, the flags that set it apart: {"--kv-dtype", "fp8"}.
  std::vector<std::string> change;
  // With any idle ones of its nodes. This and `price` count `prefill` too.
  int64_t rented_gpus = 0;
  bool within_limits = true;  // False only under `soft_limits`; `request` then has none.
  // If set, those GPUs read the prompts, and `plan`'s only decode.
  std::shared_ptr<const Deployment> prefill;
};

struct ExcludedGpu {
  Gpu gpu;
  std::string reason;
};

// Each list is in the same order: those within the limits first, then by price, with unpriced
// set-ups last, then by number of GPUs, then by the memory in all.
struct SearchResult {
  // For each candidate, the set-up with fewest GPUs at the requested precision.
  // Of equal sizes, the one that keeps tensor parallelism within 8 GPUs wins,
  // then the shorter pipeline, then the one with more users.
  std::vector<Deployment> results;
  // Where that one is a pipeline, the smallest set-up that is not.
  std::vector<Deployment> unpipelined;
  // Set-ups that need fewer GPUs than that one, because each rank holds whole
  // experts and caches only its own requests.
  std::vector<Deployment> expert_parallel;
  // Set-ups that need fewer GPUs, but change the model's outputs.
  std::vector<Deployment> lossy;
  // Candidates with no entry in `results`.
  std::vector<ExcludedGpu> excluded;
  // Set-ups that need fewer GPUs than all other lossless ones, because some only read prompts.
  std::vector<Deployment> disaggregated;

  // The first of all lossless set-ups; null if there is none.
  const Deployment* best() const;
};

// Judges speed if the workload has traffic or limits, and otherwise memory alone. Fails if no
// candidate can be planned at all, as when the context is past the model's maximum.
absl::StatusOr<SearchResult> Search(const Model& model, const SearchRequest& request);

// Refuses more candidates than the limit, so that a reader can stop early.
absl::Status CheckCandidateCount(size_t count);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_SEARCH_SEARCH_H_
