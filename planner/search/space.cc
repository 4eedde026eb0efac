#include "planner/search/space.h"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <queue>
#include <string>
#include <tuple>
#include <utility>

#include "absl/status/status.h"
#include "planner/plan/pipeline_bound.h"
#include "planner/plan/plan.h"
#include "planner/plan/result.h"
#include "quant/base/cancellation.h"
#include "quant/base/checked.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"

namespace blockfit {
namespace {

// Tensor parallelism that is wider than a common node loses ties.
auto Preference(const PlanResult& plan) {
  const PlanSettings& settings = plan.settings;
  return std::tuple(settings.gpus, settings.tp > kUsualGpusPerNode, settings.pp, -plan.users,
                    -settings.tp);
}

// Plans layouts in the order of the fewest GPUs that they could need, until none can win.
class Finder {
 public:
  Finder(const Model& model, const SearchSpace& space, const SearchCandidate& candidate,
         int64_t max_gpus)
      : model_(model),
        space_(space),
        candidate_(candidate),
        request_(space.request),
        max_gpus_(max_gpus) {
    request_.gpu = candidate.gpu;
  }

  absl::StatusOr<std::optional<Deployment>> Run() && {
    const std::vector<ParallelLayout>& layouts = space_.layouts;
    // What stops the first layout, such as a format that the GPU cannot run, stops them all.
    if (!layouts.empty()) RETURN_IF_ERROR(Try(layouts.front()));
    for (size_t next = 1; next < layouts.size(); ++next) {
      RETURN_IF_ERROR(CheckCancelled());
      TryHopefuls(layouts[next].gpus() - 1);
      if (layouts[next].gpus() > max_gpus_) break;
      if (const int64_t users = MostUsers(layouts[next]); users > 0) {
        hopefuls_.emplace(layouts[next].gpus() * CeilDiv(request_.concurrency, users), next);
      }
    }
    TryHopefuls(max_gpus_);
    return std::move(best_);
  }

 private:
  // The fewest GPUs that a layout could need, and its position in the space.
  using Hopeful = std::pair<int64_t, size_t>;

  int64_t MostUsers(ParallelLayout layout) {
    if (layout.pp == 1 || space_.attention_per_rank) return request_.concurrency;
    return bounds_.try_emplace(layout.tp, model_, request_, layout.tp)
        .first->second.MostUsers(layout.pp);
  }

  void TryHopefuls(int64_t most_gpus) {
    for (; !hopefuls_.empty() && hopefuls_.top().first <= std::min(most_gpus, max_gpus_);
         hopefuls_.pop()) {
      Try(space_.layouts[hopefuls_.top().second]).IgnoreError();  // Not every layout can run.
    }
  }

  // One replica tells how many the workload needs; planning that many confirms it.
  absl::Status Try(ParallelLayout layout) {
    layout.ApplyTo(request_);
    if (space_.attention_per_rank) request_.dp_attention = layout.tp;
    ASSIGN_OR_RETURN(PlanResult plan, Plan(model_, request_));
    if (plan.users_low == 0) return absl::OkStatus();

    const int64_t replicas = CeilDiv(request_.concurrency, plan.users_low);
    if (replicas > max_gpus_ / layout.gpus()) return absl::OkStatus();
    if (replicas > 1) {
      layout.ApplyTo(request_, replicas);
      ASSIGN_OR_RETURN(plan, Plan(model_, request_));
    }
    if (plan.verdict != Verdict::kFits) return absl::OkStatus();
    if (best_ && Preference(best_->plan) <= Preference(plan)) return absl::OkStatus();

    max_gpus_ = plan.settings.gpus;
    best_ = {.request = request_, .plan = std::move(plan), .change = space_.change};
    if (candidate_.price) best_->price = *candidate_.price * static_cast<double>(max_gpus_);
    if (space_.attention_per_rank) {
      best_->change.insert(best_->change.end(), {"--dp-attention", std::to_string(layout.tp)});
    }
    return absl::OkStatus();
  }

  const Model& model_;
  const SearchSpace& space_;
  const SearchCandidate& candidate_;
  PlanRequest request_;
  int64_t max_gpus_;                         // Falls to the size of the best so far.
  std::map<int64_t, PipelineBound> bounds_;  // By TP.
  std::priority_queue<Hopeful, std::vector<Hopeful>, std::greater<>> hopefuls_;
  std::optional<Deployment> best_;
};

}  // namespace

SearchSpace::SearchSpace(const Model& model, PlanRequest workload, int64_t max_gpus,
                         std::vector<std::string> flags)
    : request(std::move(workload)),
      layouts(ParallelLayouts(model, request, request.gpus_per_node.value_or(kMaxGpus), max_gpus)),
      change(std::move(flags)) {
  std::ranges::sort(layouts, {},
                    [](ParallelLayout layout) { return std::pair(layout.gpus(), layout.pp); });
}

absl::StatusOr<std::optional<Deployment>> SmallestIn(const Model& model, const SearchSpace& space,
                                                     const SearchCandidate& candidate,
                                                     int64_t max_gpus) {
  return Finder(model, space, candidate, max_gpus).Run();
}

}  // namespace blockfit
