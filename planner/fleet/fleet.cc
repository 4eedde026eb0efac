#include "planner/fleet/fleet.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_join.h"
#include "fmt/format.h"
#include "planner/fleet/packer.h"
#include "planner/fleet/shapes.h"
#include "planner/hardware/gpu.h"
#include "planner/place/place.h"
#include "planner/plan/plan.h"
#include "planner/plan/request.h"
#include "planner/plan/result.h"
#include "quant/base/errors.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"
#include "quant/base/text.h"
#include "quant/base/units.h"

namespace blockfit {
namespace {

// Each length of a pipeline over unequal GPUs costs a placement, and longer ones serve nobody well.
constexpr size_t kMostMixedStages = 16;

template <typename Entry>
absl::Status CheckNames(const std::vector<Entry>& entries, std::string_view what) {
  if (entries.empty()) return BadInput("the fleet has no {}s", what);
  absl::flat_hash_set<std::string_view> names;
  for (const Entry& entry : entries) {
    if (entry.name.empty()) return BadInput("a {} has no name", what);
    if (!names.insert(entry.name).second)
      return BadInput("two {}s are named '{}'", what, Abbreviate(entry.name));
  }
  return absl::OkStatus();
}

absl::Status CheckLaunchArguments(const FleetModel& model, int64_t gpus) {
  constexpr int64_t kWordBytes = 16;  // What even an empty one costs.
  int64_t bytes = 0;
  for (const std::string& word : model.workload.launch_arguments) {
    bytes += std::ssize(word) + kWordBytes;
  }
  if (bytes * gpus <= kMaxFleetLaunchBytes) return absl::OkStatus();
  return Error(absl::StatusCode::kOutOfRange, "'{}': on {}, launch arguments are limited to {}",
               Abbreviate(model.name), FormatCount(gpus, "GPU"),
               FormatBytes(kMaxFleetLaunchBytes / gpus));
}

absl::Status Check(const FleetRequest& request) {
  RETURN_IF_ERROR(CheckNames(request.nodes, "node"));
  RETURN_IF_ERROR(CheckNames(request.models, "model"));
  int64_t gpus = 0;
  for (const FleetNode& node : request.nodes) gpus += std::ssize(node.gpus);
  RETURN_IF_ERROR(CheckFleetSize(gpus, std::ssize(request.models)));
  for (const FleetModel& model : request.models) {
    if (model.replicas < 1 || model.replicas > kMaxGpus) {
      return BadInput("'{}' has {} replicas; it must have from 1 to {}", Abbreviate(model.name),
                      model.replicas, kMaxGpus);
    }
    RETURN_IF_ERROR(CheckLaunchArguments(model, gpus));
    if (model.workload.engine.kind == EngineKind::kPetals) {
      return BadInput("'{}': a fleet runs vLLM or SGLang, not Petals", Abbreviate(model.name));
    }
  }
  return absl::OkStatus();
}

class FleetBuilder {
 public:
  explicit FleetBuilder(const FleetRequest& request)
      : request_(request), placed_(request.models.size()) {}

  absl::StatusOr<FleetResult> Build() && {
    for (size_t node = 0; node < request_.nodes.size(); ++node) RETURN_IF_ERROR(AddPools(node));
    for (const FleetModel& model : request_.models) {
      absl::StatusOr<ModelShapes> found = FindShapes(model, supplies_);
      RETURN_IF_ERROR(WithContext(Abbreviate(model.name), found.status()));
      demands_.push_back({.replicas = model.replicas, .shapes = std::move(found->shapes)});
      refusals_.push_back(std::move(found->refusals));
    }

    const Packing packing = Pack(pools_, demands_);
    RETURN_IF_ERROR(Adopt(packing));
    for (size_t model = 0; model < request_.models.size(); ++model) {
      while (Missing(model) > 0 && AddMixedReplica(model)) {
      }
    }
    for (size_t model = 0; model < request_.models.size(); ++model) {
      if (Missing(model) == 0) continue;
      result_.shortfalls.push_back(
          {.model = model, .replicas = Missing(model), .reason = Explain(model, packing)});
    }
    std::ranges::stable_sort(result_.replicas, {}, &FleetReplica::model);
    return std::move(result_);
  }

 private:
  int64_t Missing(size_t model) const { return request_.models[model].replicas - placed_[model]; }
  int64_t Free(size_t pool) const { return pools_[pool].gpus - result_.pools[pool].used; }

  bool SpansNodes(std::span<const size_t> pools) const {
    return std::ranges::any_of(pools, [&](size_t pool) {
      return result_.pools[pool].node != result_.pools[pools.front()].node;
    });
  }

  absl::Status AddPools(size_t node) {
    std::map<size_t, std::vector<int64_t>> devices_by_kind;
    int64_t device = 0;
    for (const Gpu& gpu : request_.nodes[node].gpus) {
      const auto kind = static_cast<size_t>(std::ranges::find(supplies_, gpu, &GpuSupply::gpu) -
                                            supplies_.begin());
      if (kind == supplies_.size()) supplies_.push_back({.gpu = gpu});
      if (std::ssize(supplies_) > kMaxFleetGpuKinds) {
        return Error(absl::StatusCode::kOutOfRange, "a fleet is limited to {} kinds of GPU",
                     kMaxFleetGpuKinds);
      }
      devices_by_kind[kind].push_back(device++);
    }
    for (auto& [kind, devices] : devices_by_kind) {
      ++supplies_[kind].pools;
      ++supplies_[kind].pools_by_size[std::ssize(devices)];
      pools_.push_back({.kind = kind, .gpus = std::ssize(devices)});
      result_.pools.push_back(
          {.node = node, .gpu = supplies_[kind].gpu, .devices = std::move(devices)});
    }
    return absl::OkStatus();
  }

  void AddReplica(size_t model, size_t plan, std::span<const size_t> stage_pools) {
    FleetReplica& replica = result_.replicas.emplace_back(model, placed_[model]++, plan);
    for (const size_t index : stage_pools) {
      FleetPool& pool = result_.pools[index];
      for (int64_t rank = 0; rank < result_.plans[plan].plan.settings.tp; ++rank) {
        replica.ranks.push_back(
            {.pool = index, .device = pool.devices[static_cast<size_t>(pool.used++)]});
      }
    }
  }

  absl::Status Adopt(const Packing& packing) {
    std::map<std::tuple<size_t, size_t, bool>, size_t> plans;
    for (const auto& [demand, choice, pools] : packing.replicas) {
      const bool spans_nodes = SpansNodes(pools);
      const auto [known, is_new] =
          plans.try_emplace({demand, choice, spans_nodes}, result_.plans.size());
      if (is_new) {
        const FleetModel& model = request_.models[demand];
        const ReplicaShape& shape = demands_[demand].shapes[choice];
        FleetPlan& added = result_.plans.emplace_back(
            demand,
            ReplicaRequest(model, supplies_[shape.kind].gpu, shape.tp, shape.pp, spans_nodes));
        ASSIGN_OR_RETURN(added.plan, Plan(model.model, added.request));
      }
      AddReplica(demand, known->second, pools);
    }
    return absl::OkStatus();
  }

  // The pools of the free groups of `tp` GPUs that `model` may use, largest GPUs first.
  std::vector<size_t> FreeGroups(const FleetModel& model, int64_t tp) const {
    std::vector<size_t> groups;
    for (size_t pool = 0; pool < pools_.size(); ++pool) {
      if (Free(pool) < tp || !MayUse(model, result_.pools[pool].gpu)) continue;
      groups.insert(groups.end(), static_cast<size_t>(Free(pool) / tp), pool);
    }
    std::ranges::stable_sort(groups, std::greater(),
                             [this](size_t pool) { return result_.pools[pool].gpu.memory_bytes; });
    return groups;
  }

  // Takes ever more of the free GPUs, until the best split over them fits.
  bool AddMixedReplica(size_t index) {
    const FleetModel& model = request_.models[index];
    const int64_t tp = model.workload.tp.value_or(1);
    const std::vector<size_t> groups = FreeGroups(model, tp);
    PlaceRequest request;
    for (size_t stages = 1; stages <= std::min(groups.size(), kMostMixedStages); ++stages) {
      const Gpu& gpu = result_.pools[groups[stages - 1]].gpu;
      if (!request.gpus.empty() && gpu.vendor != request.gpus.front().vendor) break;
      request.gpus.insert(request.gpus.end(), static_cast<size_t>(tp), gpu);
      if (model.workload.pp && std::cmp_not_equal(*model.workload.pp, stages)) continue;
      const auto pools = std::span(groups).first(stages);
      request.workload = ReplicaRequest(model, gpu, tp, std::ssize(pools), SpansNodes(pools));
      absl::StatusOr<PlaceResult> placement = Place(model.model, request);
      if (!placement.ok()) break;
      if (placement->plan.verdict != Verdict::kFits) continue;
      result_.plans.push_back({index, std::move(placement->request), std::move(placement->plan)});
      AddReplica(index, result_.plans.size() - 1, pools);
      return true;
    }
    return false;
  }

  std::string Explain(size_t model, const Packing& packing) const {
    if (demands_[model].shapes.empty()) {
      if (refusals_[model].empty()) return "the fleet has none of the GPUs that it may use";
      return fmt::format("no kind of GPU in the fleet holds a replica ({})",
                         absl::StrJoin(refusals_[model], "; "));
    }
    std::vector<std::string> needs;
    for (const ReplicaShape& shape : demands_[model].shapes) {
      needs.push_back(fmt::format("{} x {} (TP {}, PP {})", shape.tp * shape.pp,
                                  GpuLabel(supplies_[shape.kind].gpu), shape.tp, shape.pp));
    }
    int64_t free = 0;
    for (size_t pool = 0; pool < pools_.size(); ++pool) free += Free(pool);
    return fmt::format(
        "a replica needs {}, with each tensor-parallel group on one node, and the other replicas "
        "leave {} free{}",
        absl::StrJoin(needs, " or "), FormatCount(free, "GPU"),
        packing.proven_impossible ? "" : "; not every arrangement was tried");
  }

  const FleetRequest& request_;
  std::vector<GpuSupply> supplies_;
  std::vector<GpuPool> pools_;  // As `result_.pools`.
  // One for each model.
  std::vector<ReplicaDemand> demands_;
  std::vector<std::vector<std::string>> refusals_;
  std::vector<int64_t> placed_;
  FleetResult result_;
};

}  // namespace

absl::Status CheckFleetSize(int64_t gpus, int64_t models) {
  if (gpus > kMaxGpus)
    return Error(absl::StatusCode::kOutOfRange, "a fleet is limited to {}",
                 FormatCount(kMaxGpus, "GPU"));
  if (models > kMaxFleetModels)
    return Error(absl::StatusCode::kOutOfRange, "a fleet is limited to {}",
                 FormatCount(kMaxFleetModels, "model"));
  return absl::OkStatus();
}

absl::StatusOr<FleetResult> PackFleet(const FleetRequest& request) {
  RETURN_IF_ERROR(Check(request));
  return FleetBuilder(request).Build();
}

}  // namespace blockfit
