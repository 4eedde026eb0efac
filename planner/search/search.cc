#include "planner/search/search.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "fmt/format.h"
#include "planner/engine/engine.h"
#include "planner/footprint/footprint.h"
#include "planner/inventory/inventory.h"
#include "planner/model/model.h"
#include "planner/plan/request.h"
#include "planner/plan/result.h"
#include "planner/search/space.h"
#include "quant/base/cancellation.h"
#include "quant/base/errors.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"
#include "quant/base/units.h"

namespace blockfit {
namespace {

std::vector<SearchSpace> LossySpaces(const Model& model, const SearchRequest& request,
                                     int64_t blocks) {
  const PlanRequest& workload = request.workload;
  std::vector<SearchSpace> spaces;
  const auto add = [&](Quant quant, KvDtype kv_dtype) {
    PlanRequest changed = workload;
    changed.quant = quant;
    changed.kv_dtype = kv_dtype;
    SearchSpace& space =
        spaces.emplace_back(MakeSearchSpace(model, std::move(changed), blocks, request.max_gpus));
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
               const SearchSpace& requested)
      : lossy(LossySpaces(model, request, inventory.num_blocks())) {
    unpipelined = requested;
    std::erase_if(unpipelined.layouts, [](SearchSpace::Layout layout) { return layout.pp > 1; });

    if (HasExperts(inventory) && !requested.request.expert_parallel &&
        requested.request.dp_attention == 1) {
      PlanRequest changed = requested.request;
      changed.expert_parallel = true;
      expert_parallel =
          MakeSearchSpace(model, std::move(changed), inventory.num_blocks(), request.max_gpus);
      std::erase_if(expert_parallel.layouts,
                    [](SearchSpace::Layout layout) { return layout.tp == 1 || layout.pp > 1; });
      expert_parallel.attention_per_rank = true;
      expert_parallel.change = {"--expert-parallel"};
    }
  }

  SearchSpace unpipelined;
  SearchSpace expert_parallel;
  std::vector<SearchSpace> lossy;
};

// `best` is the candidate's entry in `result.results`, if it has one.
void AddAlternatives(const Model& model, const Alternatives& spaces,
                     const SearchCandidate& candidate, const std::optional<Deployment>& best,
                     int64_t max_gpus, SearchResult& result) {
  // An alternative that the engine cannot run on this GPU is simply not listed.
  const auto add = [&](const SearchSpace& space, int64_t most, std::vector<Deployment>& list) {
    if (most < 1) return;
    absl::StatusOr<std::optional<Deployment>> found = SmallestIn(model, space, candidate, most);
    if (found.ok() && *found) list.push_back(**std::move(found));
  };
  if (best && best->plan.settings.pp > 1) add(spaces.unpipelined, max_gpus, result.unpipelined);
  const int64_t fewer = best ? best->plan.settings.gpus - 1 : max_gpus;
  add(spaces.expert_parallel, fewer, result.expert_parallel);
  for (const SearchSpace& space : spaces.lossy) add(space, fewer, result.lossy);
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
  SearchRequest open = request;
  open.workload.stage_gpus.clear();
  open.workload.partition.clear();
  open.workload.suggest = false;
  open.workload.gpu = request.candidates.front().gpu;
  const SearchSpace requested =
      MakeSearchSpace(model, open.workload, inventory->num_blocks(), open.max_gpus);
  const Alternatives alternatives =
      open.alternatives ? Alternatives(model, *inventory, open, requested) : Alternatives();

  SearchResult result;
  std::vector<absl::Status> failures;
  for (const SearchCandidate& candidate : request.candidates) {
    RETURN_IF_ERROR(CheckCancelled());
    const int64_t most = std::min(open.max_gpus, candidate.available.value_or(open.max_gpus));
    absl::StatusOr<std::optional<Deployment>> best = SmallestIn(model, requested, candidate, most);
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
