#include "planner/search/finder.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <queue>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "planner/footprint/footprint.h"
#include "planner/model/model.h"
#include "planner/plan/layouts.h"
#include "planner/plan/pipeline_bound.h"
#include "planner/plan/plan.h"
#include "planner/plan/request.h"
#include "planner/plan/result.h"
#include "planner/search/search.h"
#include "planner/speed/speed.h"
#include "quant/base/cancellation.h"
#include "quant/base/checked.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"

namespace blockfit {
namespace {

// A pipeline adds room but little speed, so where speed counts, longer ones are not tried.
constexpr int64_t kMostTimedStages = 8;

// Tensor parallelism that is wider than a common node loses ties.
auto Preference(const Deployment& found) {
  const PlanSettings& settings = found.plan.settings;
  return std::tuple(found.rented_gpus, settings.gpus, settings.tp > kUsualGpusPerNode, settings.pp,
                    -found.plan.users, -settings.tp);
}

// Plans layouts in the order of the fewest GPUs that they could need, until none can win.
class Finder {
 public:
  Finder(const Model& model, const SearchSpace& space, const SearchCandidate& candidate,
         int64_t max_gpus, int64_t min_replicas)
      : model_(model),
        space_(space),
        candidate_(candidate),
        request_(space.request),
        max_gpus_(max_gpus),
        min_replicas_(min_replicas) {
    request_.gpu = candidate.gpu;
    if (candidate.node_gpus > 1 && !request_.gpus_per_node)
      request_.gpus_per_node = candidate.node_gpus;
  }

  absl::StatusOr<std::optional<Deployment>> Run() && {
    const std::vector<ParallelLayout>& layouts = space_.layouts;
    // What stops the first layout, such as a format that the GPU cannot run, stops them all.
    if (!layouts.empty()) RETURN_IF_ERROR(Try(layouts.front()));
    for (size_t next = 1; next < layouts.size(); ++next) {
      RETURN_IF_ERROR(CheckCancelled());
      const ParallelLayout layout = layouts[next];
      TryHopefuls(layout.gpus() - 1);
      if (layout.gpus() * min_replicas_ > max_gpus_) break;
      if (const int64_t users = MostUsers(layout); users > 0) {
        const int64_t replicas = std::max(CeilDiv(request_.concurrency, users), min_replicas_);
        hopefuls_.emplace(layout.gpus() * replicas, next);
      }
    }
    TryHopefuls(max_gpus_);
    return std::move(best_);
  }

 private:
  // The fewest GPUs that a layout could need, and its position in the space.
  using Hopeful = std::pair<int64_t, size_t>;

  int64_t MostUsers(ParallelLayout layout) {
    if (CeilDiv(space_.least_weight_bytes, layout.gpus()) > candidate_.gpu.memory_bytes) return 0;
    if (layout.pp == 1 || space_.attention_per_rank) return request_.concurrency;
    if (IsTooSlow(layout)) return 0;
    return bounds_.try_emplace(layout.tp, model_, request_, layout.tp)
        .first->second.MostUsers(layout.pp);
  }

  bool IsTooSlow(ParallelLayout layout) const {
    const auto known = too_slow_from_.find(layout.tp);
    return known != too_slow_from_.end() && layout.pp > known->second;
  }

  void TryHopefuls(int64_t most_gpus) {
    for (; !hopefuls_.empty() && hopefuls_.top().first <= std::min(most_gpus, max_gpus_);
         hopefuls_.pop()) {
      const ParallelLayout layout = space_.layouts[hopefuls_.top().second];
      if (!IsTooSlow(layout)) Try(layout).IgnoreError();  // Not every layout can run.
    }
  }

  // A replica lies within one node, or takes whole ones.
  int64_t Rented(ParallelLayout layout, int64_t replicas) const {
    const int64_t node = candidate_.node_gpus;
    if (layout.gpus() > node) return replicas * RoundUp(layout.gpus(), node);
    return CeilDiv(replicas, node / layout.gpus()) * node;
  }

  // One replica tells how many the workload needs; planning that many confirms it.
  absl::Status Try(ParallelLayout layout) {
    layout.ApplyTo(request_);
    if (space_.attention_per_rank) request_.dp_attention = layout.tp;
    ASSIGN_OR_RETURN(PlanResult plan, Plan(model_, request_));
    const std::optional<int64_t> replicas =
        FewestReplicas(plan, request_, min_replicas_, max_gpus_ / layout.gpus());
    const int64_t to_beat = replicas ? std::min(Rented(layout, *replicas), max_gpus_) : max_gpus_;
    // A set-up that may fail to start sets no mark.
    const bool starts = plan.warnings.empty();
    if (!MoreStagesCouldServe(plan, request_, starts ? to_beat : max_gpus_))
      too_slow_from_[layout.tp] = layout.pp;
    if (!replicas) return absl::OkStatus();
    const int64_t rented = Rented(layout, *replicas);
    if (rented > max_gpus_) return absl::OkStatus();
    if (replicas > 1) {
      layout.ApplyTo(request_, *replicas);
      ASSIGN_OR_RETURN(plan, Plan(model_, request_));
    }
    if (plan.verdict != Verdict::kFits) return absl::OkStatus();
    Deployment found = {.plan = std::move(plan), .rented_gpus = rented};
    if (best_ && Preference(*best_) <= Preference(found)) return absl::OkStatus();

    max_gpus_ = rented;
    found.request = request_;
    found.change = space_.change;
    const int64_t nodes = rented / candidate_.node_gpus;
    if (candidate_.price) found.price = *candidate_.price * static_cast<double>(nodes);
    if (space_.attention_per_rank) {
      found.change.insert(found.change.end(), {"--dp-attention", std::to_string(layout.tp)});
    }
    best_ = std::move(found);
    return absl::OkStatus();
  }

  const Model& model_;
  const SearchSpace& space_;
  const SearchCandidate& candidate_;
  PlanRequest request_;
  int64_t max_gpus_;  // Falls to the size of the best so far.
  int64_t min_replicas_;
  // By TP: what pipelines have room for, and the length past which they cannot pay.
  std::map<int64_t, PipelineBound> bounds_;
  std::map<int64_t, int64_t> too_slow_from_;
  std::priority_queue<Hopeful, std::vector<Hopeful>, std::greater<>> hopefuls_;
  std::optional<Deployment> best_;
};

}  // namespace

SearchSpace::SearchSpace(const Model& model, PlanRequest workload, int64_t max_gpus,
                         std::vector<std::string> flags)
    : request(std::move(workload)),
      layouts(ParallelLayouts(model, request, request.gpus_per_node.value_or(kMaxGpus), max_gpus)),
      change(std::move(flags)) {
  if (AsksForSpeed(request) && !request.pp)
    std::erase_if(layouts, [](ParallelLayout layout) { return layout.pp > kMostTimedStages; });
  std::ranges::sort(layouts, {}, [](auto layout) { return std::pair(layout.gpus(), layout.pp); });

  // A checkpoint's own bytes, offloading or a correction may come to less than the footprint.
  const auto footprint = ComputeFootprint(model, {.quant = request.quant});
  if (!footprint.ok() || model.checkpoint() != nullptr || request.features.offloaded_bytes > 0 ||
      request.corrections.weight_bytes < 0)
    return;
  for (int i = 0; i < footprint->num_blocks(); ++i) least_weight_bytes += footprint->block(i).bytes;
}

absl::StatusOr<std::optional<Deployment>> FindSmallest(const Model& model, const SearchSpace& space,
                                                       const SearchCandidate& candidate,
                                                       int64_t max_gpus, int64_t min_replicas) {
  return Finder(model, space, candidate, max_gpus, min_replicas).Run();
}

}  // namespace blockfit
