#include "planner/place/place.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_join.h"
#include "planner/engine/engine.h"
#include "planner/hardware/gpu.h"
#include "planner/model/model.h"
#include "planner/place/partition.h"
#include "planner/place/shared_pool.h"
#include "planner/plan/plan.h"
#include "planner/plan/request.h"
#include "planner/plan/result.h"
#include "planner/plan/stage_costs.h"
#include "quant/base/cancellation.h"
#include "quant/base/errors.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"
#include "quant/base/units.h"

namespace blockfit {
namespace {

// A stage has the memory of its smallest GPU, and runs only the kernels that its oldest can.
absl::StatusOr<Gpu> StageGpu(std::span<const Gpu> ranks) {
  Gpu stage = std::ranges::min(ranks, {}, &Gpu::memory_bytes);
  for (const Gpu& gpu : ranks) {
    if (gpu.vendor != stage.vendor) {
      return BadInput("one stage cannot span NVIDIA and AMD GPUs, as {} and {} are",
                      GpuLabel(stage), GpuLabel(gpu));
    }
    if (gpu.compute_capability == 0) continue;
    if (stage.compute_capability == 0 || gpu.compute_capability < stage.compute_capability) {
      stage.compute_capability = gpu.compute_capability;
    }
  }
  return stage;
}

absl::StatusOr<std::vector<Gpu>> StageGpus(std::span<const Gpu> gpus, int64_t tp) {
  if (gpus.empty()) return BadInput("no GPUs to place on");
  if (tp < 1 || std::ssize(gpus) % tp != 0) {
    return BadInput("{} GPUs do not form stages of {} (--tp)", gpus.size(), tp);
  }
  std::vector<Gpu> stages;
  const auto width = static_cast<size_t>(tp);
  for (size_t first = 0; first < gpus.size(); first += width) {
    ASSIGN_OR_RETURN(stages.emplace_back(), StageGpu(gpus.subspan(first, width)));
  }
  return stages;
}

// Equal GPUs are interchangeable, which is what makes all orders affordable.
struct Kinds {
  explicit Kinds(std::span<const Gpu> stages) {
    for (const Gpu& gpu : stages) {
      const auto kind = static_cast<size_t>(std::ranges::find(gpus, gpu) - gpus.begin());
      if (kind == gpus.size()) {
        gpus.push_back(gpu);
        counts.push_back(0);
      }
      ++counts[kind];
      of_stage.push_back(kind);
    }
  }

  std::vector<Gpu> gpus;
  std::vector<int64_t> counts;
  std::vector<size_t> of_stage;
};

absl::Status CheckReorderWork(const Kinds& kinds, int64_t blocks) {
  // Each kind is tried in first place, and as the next stage after each set.
  int64_t work = blocks * std::ssize(kinds.gpus) * std::ssize(kinds.gpus);
  for (const int64_t count : kinds.counts) {
    work *= count + 1;
    if (work > kMaxReorderSteps) {
      return Error(absl::StatusCode::kOutOfRange,
                   "trying every order of {} stages on {} kinds of GPU is past the limit of {} "
                   "steps; list the GPUs in the order to use",
                   kinds.of_stage.size(), kinds.gpus.size(), FormatCount(kMaxReorderSteps));
    }
  }
  return absl::OkStatus();
}

// Plans the splits that could be best, and keeps the one whose plan is.
class Placer {
 public:
  // `request` has the stages' GPUs in the order given.
  Placer(const Model& model, const PlanRequest& request)
      : model_(model), request_(request), kinds_(request.stage_gpus) {}

  absl::Status TryGivenOrder() {
    ASSIGN_OR_RETURN(const StageCosts costs, StageCosts::Create(model_, request_));
    const auto in_order = [&](StageScore score) {
      return PartitionInOrder(costs.blocks(), kinds_.of_stage, score);
    };
    return Try(costs, in_order, /*reorder=*/false);
  }

  absl::Status TryEveryOrder(int64_t blocks) {
    RETURN_IF_ERROR(CheckReorderWork(kinds_, blocks));
    steps_ = 0;
    PlanRequest request = request_;
    for (size_t first = 0; first < kinds_.gpus.size(); ++first) {
      // The engine takes its defaults, such as its limit on sequences, from the first GPU.
      std::iter_swap(request.stage_gpus.begin(),
                     std::ranges::find(request.stage_gpus, kinds_.gpus[first]));
      ASSIGN_OR_RETURN(const StageCosts costs, StageCosts::Create(model_, request));
      const auto any_order = [&](StageScore score) {
        return PartitionInAnyOrder(blocks, kinds_.counts, first, score);
      };
      RETURN_IF_ERROR(Try(costs, any_order, /*reorder=*/true));
    }
    return absl::OkStatus();
  }

  PlaceResult Finish() && {
    if (!complete_) best_.plan.assumptions.emplace_back("Not every split was tried.");
    return std::move(best_);
  }

 private:
  // The roomiest split is the best if it fits. Where it does not, a wider band or a shortage at
  // start-up is often the cause, and a split with a little less room may avoid that.
  absl::Status Try(const StageCosts& costs, Partitioner partitioner, bool reorder) {
    ASSIGN_OR_RETURN(const Partition roomiest, Roomiest(costs, partitioner));
    ASSIGN_OR_RETURN(PlaceResult placed, PlanSplit(roomiest));
    const Verdict verdict = placed.plan.verdict;
    const int64_t users = placed.plan.users;
    Offer(std::move(placed));
    // Room is counted in the longest requests, so of a mix another split may serve more.
    const bool hopeless = users < (request_.lengths.empty() ? request_.concurrency : 1);
    if (verdict == Verdict::kFits || hopeless) return absl::OkStatus();

    const std::optional<Partition> safer = costs.shares_least_pool()
                                               ? SaferSharingPool(costs, roomiest, reorder)
                                               : Safer(costs, partitioner, verdict);
    if (!safer) return CheckCancelled();
    ASSIGN_OR_RETURN(placed, PlanSplit(*safer));
    Offer(std::move(placed));
    return absl::OkStatus();
  }

  absl::StatusOr<Partition> Roomiest(const StageCosts& costs, Partitioner partitioner) {
    if (costs.shares_least_pool()) {
      return RoomiestSharingPool(costs, kinds_.gpus, partitioner, steps_);
    }
    return partitioner([&](int64_t first, int64_t end, size_t kind) {
      // A stage with no room scores the bytes that it lacks, which are below zero.
      const StageCost cost = costs.Cost(first, end, kinds_.gpus[kind]);
      return cost.pool_bytes < 0 ? static_cast<double>(cost.pool_bytes) : cost.concurrency;
    });
  }

  // The roomiest of the splits with the best verdict, if that is better than `known`.
  std::optional<Partition> Safer(const StageCosts& costs, Partitioner partitioner,
                                 Verdict known) const {
    for (const Verdict wanted : {Verdict::kFits, Verdict::kTight}) {
      if (wanted == known) break;
      Partition partition = partitioner([&](int64_t first, int64_t end, size_t kind) {
        const Assessment stage = costs.Assess({{StageRange{first, end, &kinds_.gpus[kind]}}});
        return stage.verdict <= wanted ? stage.concurrency : -1;
      });
      if (partition.score >= 0) return partition;
    }
    return std::nullopt;
  }

  std::optional<Partition> SaferSharingPool(const StageCosts& costs, const Partition& roomiest,
                                            bool reorder) {
    FittingSplit found = FittingSharingPool(costs, kinds_.gpus, roomiest, reorder);
    complete_ = complete_ && found.complete;
    return std::move(found.partition);
  }

  // Gives each stage the earliest unused GPUs of its kind.
  absl::StatusOr<PlaceResult> PlanSplit(const Partition& partition) const {
    RETURN_IF_ERROR(CheckCancelled());
    PlaceResult placed{.request = request_};
    placed.request.stage_gpus.clear();
    const int64_t tp = request_.tp.value_or(1);
    std::vector<size_t> next(kinds_.gpus.size());
    for (const auto& [kind, blocks] : partition.stages) {
      while (kinds_.of_stage[next[kind]] != kind) ++next[kind];
      const auto position = static_cast<int64_t>(next[kind]++);
      placed.request.stage_gpus.push_back(kinds_.gpus[kind]);
      placed.request.partition.push_back(blocks);
      for (int64_t rank = 0; rank < tp; ++rank) placed.devices.push_back((position * tp) + rank);
    }
    ASSIGN_OR_RETURN(placed.plan, Plan(model_, placed.request));
    return placed;
  }

  void Offer(PlaceResult placed) {
    const auto rank = [](const PlanResult& plan) {
      // With no room for a cache, the split that lacks least comes first.
      const int64_t free = plan.ranks[static_cast<size_t>(plan.tightest_rank)].free_bytes;
      return std::tuple(plan.verdict, -plan.users, -plan.max_concurrency,
                        plan.max_concurrency > 0 ? 0 : -free);
    };
    if (best_.devices.empty() || rank(placed.plan) < rank(best_.plan)) best_ = std::move(placed);
  }

  const Model& model_;
  const PlanRequest& request_;
  const Kinds kinds_;
  PlaceResult best_;
  int64_t steps_ = 0;  // Of the work that has a limit.
  bool complete_ = true;
};

}  // namespace

absl::StatusOr<PlaceResult> Place(const Model& model, const PlaceRequest& request) {
  if (const EngineTraits& engine = EngineOf(request.workload.engine.kind).traits();
      engine.joins_swarm) {
    return BadInput(
        "a {} server chooses its own blocks: describe the swarm that it "
        "joins (--swarm)",
        engine.title);
  }
  const int64_t tp = request.workload.tp.value_or(1);
  ASSIGN_OR_RETURN(const std::vector<Gpu> stages, StageGpus(request.gpus, tp));
  RETURN_IF_ERROR(CheckRanksBalance(request.workload.engine.kind, tp, request.gpus));
  PlanRequest given = request.workload;
  given.stage_gpus = stages;
  given.gpus = std::ssize(request.gpus);
  given.tp = tp;
  given.pp = std::ssize(stages);
  given.partition.clear();
  given.suggest = false;
  // This also refuses more stages than blocks.
  ASSIGN_OR_RETURN(const PlanResult even, Plan(model, given));

  Placer placer(model, given);
  RETURN_IF_ERROR(placer.TryGivenOrder());
  if (request.reorder) RETURN_IF_ERROR(placer.TryEveryOrder(even.ranks.back().end_block));
  PlaceResult result = std::move(placer).Finish();
  result.even_max_concurrency = even.max_concurrency;
  return result;
}

void PinDevices(const std::vector<int64_t>& devices, LaunchCommand& launch) {
  // CUDA numbers unequal cards fastest first, unless it is told the order.
  launch.environment.insert(
      launch.environment.begin(),
      {{"CUDA_DEVICE_ORDER", "PCI_BUS_ID"}, {"CUDA_VISIBLE_DEVICES", absl::StrJoin(devices, ",")}});
}

}  // namespace blockfit
