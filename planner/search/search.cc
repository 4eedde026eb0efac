#include "planner/search/search.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <ranges>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "fmt/format.h"
#include "planner/footprint/footprint.h"
#include "planner/inventory/inventory.h"
#include "planner/model/model.h"
#include "planner/plan/plan.h"
#include "planner/plan/request.h"
#include "planner/plan/result.h"
#include "quant/base/errors.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"
#include "quant/base/units.h"

namespace blockfit {
namespace {

// The GPUs of a common node. Wider tensor parallelism loses ties.
constexpr int64_t kUsualNodeGpus = 8;

// The shape of one replica.
struct Parallelism {
  int64_t gpus() const { return tp * pp; }

  int64_t tp = 1;
  int64_t pp = 1;
};

// A way to run the workload, and its layouts from the smallest up.
struct Space {
  PlanRequest request;
  std::vector<Parallelism> layouts;
  // Each rank runs attention for requests of its own.
  bool attention_per_rank = false;
  std::vector<std::string> change;
};

Space MakeSpace(const Model& model, PlanRequest request, int64_t blocks, int64_t max_gpus) {
  Space space{.request = std::move(request)};
  const PlanRequest& fixed = space.request;
  for (const int64_t tp :
       fixed.tp ? std::vector{*fixed.tp} : ValidTensorParallelSizes(model, fixed)) {
    if (!fixed.tp && tp > fixed.gpus_per_node.value_or(tp)) break;
    const int64_t longest = fixed.pp.value_or(std::min(blocks, max_gpus / tp));
    for (int64_t pp = fixed.pp.value_or(1); pp <= longest; ++pp) {
      space.layouts.push_back({.tp = tp, .pp = pp});
    }
  }
  std::ranges::sort(space.layouts, {},
                    [](Parallelism layout) { return std::pair(layout.gpus(), layout.pp); });
  return space;
}

auto Preference(const PlanResult& plan) {
  const PlanSettings& settings = plan.settings;
  return std::tuple(settings.gpus, settings.tp > kUsualNodeGpus, settings.pp, -plan.users,
                    -settings.tp);
}

// Looks for the smallest set-up of one space on one GPU.
class Finder {
 public:
  Finder(const Model& model, const Space& space, const SearchCandidate& candidate)
      : model_(model), space_(space), candidate_(candidate), request_(space.request) {
    request_.gpu = candidate.gpu;
  }

  // Fails if no layout can be planned; nullopt if none fits within `max_gpus`.
  absl::StatusOr<std::optional<Deployment>> Smallest(int64_t max_gpus) {
    max_gpus_ = max_gpus;
    // What stops the first layout, such as a format that the GPU cannot run, stops them all.
    if (!space_.layouts.empty()) RETURN_IF_ERROR(Try(space_.layouts.front()));
    for (const Parallelism& layout : space_.layouts | std::views::drop(1)) {
      if (layout.gpus() > max_gpus_) break;
      if (layout.gpus() < least_replica_gpus_) continue;
      Try(layout).IgnoreError();  // Some engines cannot run some layouts.
    }
    return std::move(best_);
  }

 private:
  // One replica tells how many the workload needs; planning that many confirms it.
  absl::Status Try(Parallelism layout) {
    request_.tp = layout.tp;
    request_.pp = layout.pp;
    request_.gpus = layout.gpus();
    if (space_.attention_per_rank) request_.dp_attention = layout.tp;
    ASSIGN_OR_RETURN(PlanResult plan, Plan(model_, request_));
    if (least_replica_gpus_ == 0) least_replica_gpus_ = GpusForWeights(plan);
    if (plan.users_low == 0) return absl::OkStatus();

    const int64_t replicas = ((request_.concurrency - 1) / plan.users_low) + 1;
    if (replicas > max_gpus_ / layout.gpus()) return absl::OkStatus();
    if (replicas > 1) {
      request_.gpus = replicas * layout.gpus();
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
  const Space& space_;
  const SearchCandidate& candidate_;
  PlanRequest request_;
  int64_t max_gpus_ = 0;
  int64_t least_replica_gpus_ = 0;
  std::optional<Deployment> best_;
};

std::vector<Space> LossySpaces(const Model& model, const SearchRequest& request, int64_t blocks) {
  const PlanRequest& workload = request.workload;
  std::vector<Space> spaces;
  const auto add = [&](Quant quant, KvDtype kv_dtype) {
    PlanRequest changed = workload;
    changed.quant = quant;
    changed.kv_dtype = kv_dtype;
    Space& space =
        spaces.emplace_back(MakeSpace(model, std::move(changed), blocks, request.max_gpus));
    if (quant != workload.quant) space.change = {"--quant", std::string(QuantName(quant))};
    if (kv_dtype != workload.kv_dtype)
      space.change.insert(space.change.end(), {"--kv-dtype", "fp8"});
  };
  const bool cache_is_open = workload.kv_dtype == KvDtype::kAuto;
  if (cache_is_open) add(workload.quant, KvDtype::kFp8);
  if (workload.quant == Quant::kAuto && !model.is_quantized()) {
    add(Quant::kFp8, workload.kv_dtype);
    if (cache_is_open) add(Quant::kFp8, KvDtype::kFp8);
    add(Quant::kNf4, workload.kv_dtype);
  }
  return spaces;
}

// The spaces besides the requested one. Each is empty where it does not apply.
struct Alternatives {
  Alternatives() = default;

  Alternatives(const Model& model, const Inventory& inventory, const SearchRequest& request,
               const Space& requested)
      : lossy(LossySpaces(model, request, inventory.num_blocks())) {
    unpipelined = requested;
    std::erase_if(unpipelined.layouts, [](Parallelism layout) { return layout.pp > 1; });

    if (HasExperts(inventory) && !requested.request.expert_parallel &&
        requested.request.dp_attention == 1) {
      PlanRequest changed = requested.request;
      changed.expert_parallel = true;
      expert_parallel =
          MakeSpace(model, std::move(changed), inventory.num_blocks(), request.max_gpus);
      std::erase_if(expert_parallel.layouts,
                    [](Parallelism layout) { return layout.tp == 1 || layout.pp > 1; });
      expert_parallel.attention_per_rank = true;
      expert_parallel.change = {"--expert-parallel"};
    }
  }

  Space unpipelined;
  Space expert_parallel;
  std::vector<Space> lossy;
};

// `best` is the candidate's entry in `result.results`, if it has one.
void AddAlternatives(const Model& model, const Alternatives& spaces,
                     const SearchCandidate& candidate, const std::optional<Deployment>& best,
                     int64_t max_gpus, SearchResult& result) {
  // An alternative that the engine cannot run on this GPU is simply not listed.
  const auto add = [&](const Space& space, int64_t most, std::vector<Deployment>& list) {
    if (most < 1) return;
    absl::StatusOr<std::optional<Deployment>> found =
        Finder(model, space, candidate).Smallest(most);
    if (found.ok() && *found) list.push_back(**std::move(found));
  };
  if (best && best->plan.settings.pp > 1) add(spaces.unpipelined, max_gpus, result.unpipelined);
  const int64_t fewer = best ? best->plan.settings.gpus - 1 : max_gpus;
  add(spaces.expert_parallel, fewer, result.expert_parallel);
  for (const Space& space : spaces.lossy) add(space, fewer, result.lossy);
}

void Rank(std::vector<Deployment>& setups) {
  std::ranges::stable_sort(setups, {}, [](const Deployment& setup) {
    return std::tuple(setup.price.value_or(std::numeric_limits<double>::infinity()),
                      setup.plan.settings.gpus, setup.request.gpu.memory_bytes);
  });
}

absl::Status Check(const SearchRequest& request) {
  if (request.workload.engine.kind == EngineKind::kPetals) {
    return BadInput(
        "a Petals server takes as many blocks as fit, so there is no set-up to search for; use "
        "plan or place");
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
    if (price && !(std::isfinite(*price) && *price >= 0)) {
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

int64_t GpusForWeights(const PlanResult& plan) {
  int64_t weights = 0;
  for (const RankBudget& rank : plan.ranks) weights += rank.weight_bytes;
  return (weights / plan.ranks.front().total_bytes) + 1;
}

absl::StatusOr<SearchResult> Search(const Model& model, const SearchRequest& request) {
  RETURN_IF_ERROR(Check(request));
  ASSIGN_OR_RETURN(const Inventory* inventory, model.inventory());
  SearchRequest open = request;
  open.workload.stage_gpus.clear();
  open.workload.partition.clear();
  open.workload.suggest = false;
  open.workload.gpu = request.candidates.front().gpu;
  const Space requested = MakeSpace(model, open.workload, inventory->num_blocks(), open.max_gpus);
  const Alternatives alternatives =
      open.alternatives ? Alternatives(model, *inventory, open, requested) : Alternatives();

  SearchResult result;
  std::vector<absl::Status> failures;
  for (const SearchCandidate& candidate : request.candidates) {
    const int64_t most = std::min(open.max_gpus, candidate.available.value_or(open.max_gpus));
    absl::StatusOr<std::optional<Deployment>> best =
        Finder(model, requested, candidate).Smallest(most);
    if (!best.ok()) {
      failures.push_back(best.status());
      result.excluded.push_back(
          {.gpu = candidate.gpu, .reason = std::string(best.status().message())});
      continue;
    }
    AddAlternatives(model, alternatives, candidate, *best, most, result);
    if (*best) {
      result.results.push_back(**std::move(best));
    } else {
      result.excluded.push_back(
          {.gpu = candidate.gpu,
           .reason = fmt::format("nothing fits within {}", FormatCount(most, "GPU"))});
    }
  }
  if (failures.size() == request.candidates.size()) return failures.front();
  for (auto* list : {&result.results, &result.unpipelined, &result.expert_parallel, &result.lossy})
    Rank(*list);
  return result;
}

}  // namespace blockfit
