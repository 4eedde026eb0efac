#include "planner/search/search.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <queue>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "planner/engine/engine.h"
#include "planner/footprint/footprint.h"
#include "planner/inventory/inventory.h"
#include "planner/model/model.h"
#include "planner/plan/layouts.h"
#include "planner/plan/pipeline_bound.h"
#include "planner/plan/plan.h"
#include "planner/plan/request.h"
#include "planner/plan/result.h"
#include "quant/base/cancellation.h"
#include "quant/base/checked.h"
#include "quant/base/errors.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"
#include "quant/base/units.h"

namespace blockfit {
namespace {

// One way to run a workload, in each of its layouts.
struct SearchSpace {
  SearchSpace(const Model& model, PlanRequest workload, int64_t max_gpus,
              std::vector<std::string> flags = {})
      : request(std::move(workload)),
        layouts(
            ParallelLayouts(model, request, request.gpus_per_node.value_or(kMaxGpus), max_gpus)),
        change(std::move(flags)) {
    std::ranges::sort(layouts, {}, [](auto layout) { return std::pair(layout.gpus(), layout.pp); });
  }

  PlanRequest request;
  std::vector<ParallelLayout> layouts;  // From the smallest up.
  std::vector<std::string> change;      // The flags that set it apart from what was requested.
  bool attention_per_rank = false;      // Each rank runs attention for requests of its own.
};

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

  // Fails if the workload cannot be planned on this GPU; nullopt if nothing fits within the bound.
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

// Other ways to run the workload, each with the list of a result that it fills.
using Alternatives = std::vector<std::pair<SearchSpace, std::vector<Deployment>*>>;

// Those that may need fewer GPUs than the way that was requested.
Alternatives SmallerSpaces(const Model& model, const Inventory& inventory,
                           const PlanRequest& workload, int64_t max_gpus, SearchResult& result) {
  Alternatives spaces;
  if (HasExperts(inventory) && !workload.expert_parallel && workload.dp_attention == 1) {
    PlanRequest changed = workload;
    changed.expert_parallel = true;
    SearchSpace space(model, std::move(changed), max_gpus, {"--expert-parallel"});
    std::erase_if(space.layouts,
                  [](ParallelLayout layout) { return layout.tp == 1 || layout.pp > 1; });
    space.attention_per_rank = true;
    spaces.emplace_back(std::move(space), &result.expert_parallel);
  }
  const auto add_lossy = [&](Quant quant, KvDtype kv_dtype) {
    PlanRequest changed = workload;
    changed.quant = quant;
    changed.kv_dtype = kv_dtype;
    std::vector<std::string> flags;
    if (quant != workload.quant) flags = {"--quant", std::string(QuantName(quant))};
    if (kv_dtype != workload.kv_dtype) flags.insert(flags.end(), {"--kv-dtype", "fp8"});
    spaces.emplace_back(SearchSpace(model, std::move(changed), max_gpus, flags), &result.lossy);
  };
  const bool cache_is_open = workload.kv_dtype == KvDtype::kAuto;
  if (cache_is_open) add_lossy(workload.quant, KvDtype::kFp8);
  if (workload.quant == Quant::kAuto && !model.is_quantized()) {
    add_lossy(Quant::kFp8, workload.kv_dtype);
    if (cache_is_open) add_lossy(Quant::kFp8, KvDtype::kFp8);
    add_lossy(Quant::kNf4, workload.kv_dtype);
  }
  return spaces;
}

void Rank(std::vector<Deployment>& setups) {
  std::ranges::stable_sort(setups, {}, [](const Deployment& setup) {
    return std::tuple(setup.price.value_or(std::numeric_limits<double>::infinity()),
                      setup.plan.settings.gpus, setup.request.gpu.memory_bytes);
  });
}

absl::Status Check(const SearchRequest& request) {
  if (const EngineTraits& engine = EngineOf(request.workload.engine.kind).traits();
      engine.joins_swarm) {
    return BadInput(
        "a {} server takes as many blocks as fit, so there is no set-up to search for; use "
        "plan or place",
        engine.title);
  }
  if (request.candidates.empty()) return BadInput("no GPUs to search");
  RETURN_IF_ERROR(CheckCandidateCount(request.candidates.size()));
  for (const auto& [flag, value] : {std::pair("--max-gpus", request.max_gpus),
                                    std::pair("--tp", request.workload.tp.value_or(1)),
                                    std::pair("--pp", request.workload.pp.value_or(1))}) {
    if (value < 1 || value > kMaxGpus)
      return BadInput("{} is {}; it must be from 1 to {}", flag, value, kMaxGpus);
  }
  for (const auto& [gpu, price, available] : request.candidates) {
    if (price && (!std::isfinite(*price) || *price < 0)) {
      return BadInput("the price of {} is {}; it must be finite and not negative", gpu.name,
                      *price);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckCandidateCount(size_t count) {
  if (std::cmp_less_equal(count, kMaxSearchGpuKinds)) return absl::OkStatus();
  return Error(absl::StatusCode::kOutOfRange, "a search is limited to {} kinds of GPU",
               kMaxSearchGpuKinds);
}

absl::StatusOr<SearchResult> Search(const Model& model, const SearchRequest& request) {
  RETURN_IF_ERROR(Check(request));
  ASSIGN_OR_RETURN(const Inventory* inventory, model.inventory());
  PlanRequest workload = request.workload;
  workload.stage_gpus.clear();
  workload.partition.clear();
  workload.suggest = false;
  const SearchSpace requested(model, workload, request.max_gpus);
  SearchSpace unpipelined = requested;
  std::erase_if(unpipelined.layouts, [](ParallelLayout layout) { return layout.pp > 1; });
  SearchResult result;
  const Alternatives smaller =
      request.alternatives ? SmallerSpaces(model, *inventory, workload, request.max_gpus, result)
                           : Alternatives();

  std::vector<absl::Status> failures;
  for (const SearchCandidate& candidate : request.candidates) {
    RETURN_IF_ERROR(CheckCancelled());
    const int64_t most = std::min(request.max_gpus, candidate.available.value_or(kMaxGpus));
    absl::StatusOr<std::optional<Deployment>> best =
        Finder(model, requested, candidate, most).Run();
    if (!best.ok()) {
      failures.push_back(best.status());
      result.excluded.emplace_back(candidate.gpu, std::string(best.status().message()));
      continue;
    }
    // An alternative that the engine cannot run on this GPU is simply not listed.
    const auto add = [&](const SearchSpace& space, int64_t gpus, std::vector<Deployment>& list) {
      if (gpus < 1) return;
      absl::StatusOr<std::optional<Deployment>> found = Finder(model, space, candidate, gpus).Run();
      if (found.ok() && *found) list.push_back(**std::move(found));
    };
    const int64_t fewer = *best ? (*best)->plan.settings.gpus - 1 : most;
    for (const auto& [space, list] : smaller) add(space, fewer, *list);
    if (!*best) {
      result.excluded.emplace_back(candidate.gpu,
                                   "nothing fits within " + FormatCount(most, "GPU"));
      continue;
    }
    if (request.alternatives && (*best)->plan.settings.pp > 1) {
      add(unpipelined, most, result.unpipelined);
    }
    result.results.push_back(**std::move(best));
  }
  if (failures.size() == request.candidates.size()) return failures.front();
  for (auto* list : {&result.results, &result.unpipelined, &result.expert_parallel, &result.lossy})
    Rank(*list);
  return result;
}

}  // namespace blockfit
