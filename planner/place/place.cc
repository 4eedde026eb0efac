#include "planner/place/place.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <limits>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_join.h"
#include "planner/hardware/gpu.h"
#include "planner/model/model.h"
#include "planner/place/partition.h"
#include "planner/plan/plan.h"
#include "planner/plan/request.h"
#include "planner/plan/result.h"
#include "planner/plan/stage_costs.h"
#include "quant/base/errors.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"
#include "quant/base/units.h"

namespace blockfit {
namespace {

// Both are monotonic in the number of blocks, and they meet at zero.
double Score(const StageCost& cost) {
  return cost.pool_bytes < 0 ? static_cast<double>(cost.pool_bytes) : cost.concurrency;
}

absl::StatusOr<std::vector<Gpu>> StageGpus(std::span<const Gpu> gpus, int64_t tp) {
  if (gpus.empty()) return BadInput("no GPUs to place on");
  if (tp < 1 || std::ssize(gpus) % tp != 0) {
    return BadInput("{} GPUs do not form stages of {} (--tp)", gpus.size(), tp);
  }
  std::vector<Gpu> stages;
  const auto width = static_cast<size_t>(tp);
  for (size_t first = 0; first < gpus.size(); first += width) {
    stages.push_back(std::ranges::min(gpus.subspan(first, width), {}, &Gpu::memory_bytes));
  }
  return stages;
}

// Finds the best partition under any score. The score's cards are positions in one list of GPUs.
using Partitioner = absl::FunctionRef<Partition(StageScore)>;

// Where all stages get the least pool of any, no stage can be scored alone. So each round finds the
// largest shared pool among the splits that could still win: those whose every stage would beat the
// best split so far, if it had the last round's pool. Pools only fall from round to round.
absl::StatusOr<Partition> SplitSharingPool(const StageCosts& costs, std::span<const Gpu> cards,
                                           Partitioner partitioner, int64_t& steps) {
  constexpr double kRuledOut = -std::numeric_limits<double>::infinity();
  Partition best{.score = kRuledOut};
  std::optional<int64_t> pool;
  while (steps <= kMaxReorderSteps) {
    Partition next = partitioner([&](int64_t first, int64_t end, size_t card) {
      ++steps;
      if (pool && costs.ConcurrencyIn(first, end, *pool) <= best.score) return kRuledOut;
      return static_cast<double>(costs.Cost(first, end, cards[card]).pool_bytes);
    });
    if (next.score <= 0) return pool ? best : next;

    pool = static_cast<int64_t>(next.score);
    next.score = std::numeric_limits<double>::infinity();
    int64_t first = 0;
    for (const Partition::Stage& stage : next.stages) {
      next.score = std::min(next.score, costs.ConcurrencyIn(first, first + stage.blocks, *pool));
      first += stage.blocks;
    }
    if (next.score > best.score) best = std::move(next);
  }
  return Error(absl::StatusCode::kOutOfRange,
               "finding SGLang's best split is past the limit of {} steps; use fewer stages, or "
               "list them in the order to use",
               FormatCount(kMaxReorderSteps));
}

// `steps` counts the work that has a limit.
absl::StatusOr<Partition> Split(const StageCosts& costs, std::span<const Gpu> cards,
                                Partitioner partitioner, int64_t& steps) {
  if (costs.shares_least_pool()) return SplitSharingPool(costs, cards, partitioner, steps);
  return partitioner([&](int64_t first, int64_t end, size_t card) {
    return Score(costs.Cost(first, end, cards[card]));
  });
}

// Here and in SplitInAnyOrder, the cards of the partition are positions in `request.stage_gpus`.

absl::StatusOr<Partition> SplitInOrder(const Model& model, const PlanRequest& request) {
  ASSIGN_OR_RETURN(const StageCosts costs, StageCosts::Create(model, request));
  const auto in_order = [&](StageScore score) {
    return PartitionInOrder(costs.blocks(), request.stage_gpus.size(), score);
  };
  int64_t steps = 0;
  return Split(costs, request.stage_gpus, in_order, steps);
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

  // Gives each stage of `partition` the earliest unused GPU of its kind.
  void ToPositions(Partition& partition) const {
    std::vector<size_t> next(gpus.size());
    for (Partition::Stage& stage : partition.stages) {
      size_t& position = next[stage.card];
      while (of_stage[position] != stage.card) ++position;
      stage.card = position++;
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

// Improves on `best`, the split for the order given, or keeps it.
absl::StatusOr<Partition> SplitInAnyOrder(const Model& model, PlanRequest request, int64_t blocks,
                                          Partition best) {
  const Kinds kinds(request.stage_gpus);
  RETURN_IF_ERROR(CheckReorderWork(kinds, blocks));
  int64_t steps = 0;
  for (size_t first = 0; first < kinds.gpus.size(); ++first) {
    // The engine takes its batch limits from the first GPU.
    std::iter_swap(request.stage_gpus.begin(),
                   std::ranges::find(request.stage_gpus, kinds.gpus[first]));
    ASSIGN_OR_RETURN(const StageCosts costs, StageCosts::Create(model, request));
    const auto any_order = [&](StageScore score) {
      return PartitionInAnyOrder(blocks, kinds.counts, first, score);
    };
    ASSIGN_OR_RETURN(Partition partition, Split(costs, kinds.gpus, any_order, steps));
    if (partition.score > best.score) {
      kinds.ToPositions(partition);
      best = std::move(partition);
    }
  }
  return best;
}

}  // namespace

absl::StatusOr<PlaceResult> Place(const Model& model, const PlaceRequest& request) {
  if (request.workload.engine.kind == EngineKind::kPetals) {
    return BadInput(
        "a Petals server chooses its own blocks: describe the swarm that it "
        "joins (--swarm)");
  }
  const int64_t tp = request.workload.tp.value_or(1);
  ASSIGN_OR_RETURN(const std::vector<Gpu> stages, StageGpus(request.gpus, tp));
  RETURN_IF_ERROR(CheckRanksBalance(request.workload.engine.kind, tp, request.gpus));
  PlaceResult result{.request = request.workload};
  PlanRequest& chosen = result.request;
  chosen.stage_gpus = stages;
  chosen.gpus = std::ssize(request.gpus);
  chosen.tp = tp;
  chosen.pp = std::ssize(stages);
  chosen.partition.clear();
  chosen.suggest = false;
  // This also refuses more stages than blocks.
  ASSIGN_OR_RETURN(const PlanResult even, Plan(model, chosen));
  result.even_max_concurrency = even.max_concurrency;

  ASSIGN_OR_RETURN(Partition partition, SplitInOrder(model, chosen));
  if (request.reorder) {
    ASSIGN_OR_RETURN(partition, SplitInAnyOrder(model, chosen, even.ranks.back().end_block,
                                                std::move(partition)));
  }
  chosen.stage_gpus.clear();
  for (const auto& [position, blocks] : partition.stages) {
    chosen.stage_gpus.push_back(stages[position]);
    chosen.partition.push_back(blocks);
    for (int64_t rank = 0; rank < tp; ++rank) {
      result.devices.push_back((static_cast<int64_t>(position) * tp) + rank);
    }
  }
  ASSIGN_OR_RETURN(result.plan, Plan(model, chosen));
  return result;
}

void PinDevices(const std::vector<int64_t>& devices, LaunchCommand& launch) {
  // CUDA numbers unequal cards fastest first, unless it is told the order.
  launch.environment.insert(
      launch.environment.begin(),
      {{"CUDA_DEVICE_ORDER", "PCI_BUS_ID"}, {"CUDA_VISIBLE_DEVICES", absl::StrJoin(devices, ",")}});
}

}  // namespace blockfit
