#include "planner/fleet/packer.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <numeric>
#include <optional>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "quant/base/cancellation.h"

namespace blockfit {
namespace {

constexpr int kRoundsPerTaste = 8;
constexpr int64_t kMostExhaustiveSteps = 200'000;

// The free GPUs. Pools of one kind with equally many free are interchangeable.
class Vacancies {
 public:
  explicit Vacancies(std::span<const GpuPool> pools) : pools_(pools.begin(), pools.end()) {
    for (size_t pool = pools.size(); pool-- > 0;) {
      kinds_.resize(std::max(kinds_.size(), pools[pool].kind + 1));
      List(pool);
    }
  }

  // How many groups of `shape` there is room for.
  int64_t Groups(const ReplicaShape& shape) const {
    int64_t groups = 0;
    for (const auto& [free, pools] : kinds_[shape.kind])
      groups += free / shape.tp * std::ssize(pools);
    return groups;
  }

  // A pool of `kind` with the fewest free GPUs that are at least `least`.
  std::optional<size_t> Fullest(size_t kind, int64_t least) const {
    const auto found = kinds_[kind].lower_bound(least);
    if (found == kinds_[kind].end()) return std::nullopt;
    return found->second.back();
  }

  int64_t Free(size_t pool) const { return pools_[pool].gpus; }

  // Adds `change` free GPUs to a pool that Fullest returned, or undoes the latest change.
  void Adjust(size_t pool, int64_t change) {
    ByFree& kind = kinds_[pools_[pool].kind];
    const auto listed = kind.find(Free(pool));
    listed->second.pop_back();
    if (listed->second.empty()) kind.erase(listed);
    pools_[pool].gpus += change;
    List(pool);
  }

 private:
  using ByFree = std::map<int64_t, std::vector<size_t>>;

  void List(size_t pool) { kinds_[pools_[pool].kind][Free(pool)].push_back(pool); }

  std::vector<GpuPool> pools_;
  std::vector<ByFree> kinds_;
};

// Which of its shapes a replica tries first.
enum class Taste : uint8_t {
  kSimple,  // Short pipelines, then few GPUs: what an operator would pick.
  kFrugal,  // Little memory, to leave room for the others.
};

std::vector<size_t> Indices(size_t count) {
  std::vector<size_t> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

std::vector<size_t> ShapeOrder(const ReplicaDemand& demand, Taste taste) {
  std::vector<size_t> order = Indices(demand.shapes.size());
  std::ranges::stable_sort(order, {}, [&](size_t index) {
    const ReplicaShape& shape = demand.shapes[index];
    return std::tuple(taste == Taste::kSimple ? 0.0 : shape.bytes(), shape.pp, shape.tp,
                      shape.bytes());
  });
  return order;
}

// Those that the empty fleet could hold fewest replicas of come first.
std::vector<size_t> DemandOrder(const Vacancies& empty, std::span<const ReplicaDemand> demands) {
  std::vector<int64_t> room;
  for (const ReplicaDemand& demand : demands) {
    int64_t replicas = 0;
    for (const ReplicaShape& shape : demand.shapes) replicas += empty.Groups(shape) / shape.pp;
    room.push_back(replicas);
  }
  std::vector<size_t> order = Indices(demands.size());
  std::ranges::stable_sort(order, {}, [&room](size_t demand) { return room[demand]; });
  return order;
}

// Returns how many replicas found a place.
int64_t PlaceGreedily(const ReplicaDemand& demand, size_t index, Taste taste, Vacancies& vacancies,
                      Packing& packing) {
  int64_t placed = 0;
  for (const size_t choice : ShapeOrder(demand, taste)) {
    const ReplicaShape& shape = demand.shapes[choice];
    const int64_t end = std::min(demand.replicas, placed + (vacancies.Groups(shape) / shape.pp));
    for (; placed < end; ++placed) {
      Packing::Replica& replica = packing.replicas.emplace_back(index, choice);
      while (std::ssize(replica.pools) < shape.pp) {
        // Groups() has just counted it.
        replica.pools.push_back(vacancies.Fullest(shape.kind, shape.tp).value_or(0));
        vacancies.Adjust(replica.pools.back(), -shape.tp);
      }
    }
  }
  return placed;
}

// One round. Moves the first demand that was left short, and could do better, to the front.
Packing PackGreedily(Vacancies vacancies, std::span<const ReplicaDemand> demands, Taste taste,
                     std::vector<size_t>& order) {
  Packing packing{.complete = true};
  auto promoted = order.end();
  for (auto next = order.begin(); next != order.end(); ++next) {
    const ReplicaDemand& demand = demands[*next];
    if (PlaceGreedily(demand, *next, taste, vacancies, packing) == demand.replicas) continue;
    packing.complete = false;
    if (promoted == order.end() && next != order.begin() && !demand.shapes.empty()) promoted = next;
  }
  if (promoted != order.end()) std::rotate(order.begin(), promoted, promoted + 1);
  return packing;
}

// Tries every shape for every replica, and every distinct pool for every group.
class ExhaustiveSearch {
 public:
  ExhaustiveSearch(Vacancies vacancies, std::span<const ReplicaDemand> demands,
                   std::span<const size_t> order)
      : vacancies_(std::move(vacancies)), demands_(demands) {
    for (const size_t demand : order) {
      replicas_.insert(replicas_.end(), static_cast<size_t>(demands[demand].replicas),
                       {.demand = demand});
    }
  }

  Packing Run() && {
    if (PlaceReplica(0)) return {.replicas = std::move(replicas_), .complete = true};
    return {.proven_impossible = steps_ <= kMostExhaustiveSteps};
  }

 private:
  bool PlaceReplica(size_t index) {
    if (index == replicas_.size()) return true;
    Packing::Replica& replica = replicas_[index];
    const std::vector<ReplicaShape>& shapes = demands_[replica.demand].shapes;
    // A demand's replicas are alike, so their shapes are tried in one order only.
    const bool follows_twin = index > 0 && replicas_[index - 1].demand == replica.demand;
    for (replica.shape = follows_twin ? replicas_[index - 1].shape : 0;
         replica.shape < shapes.size(); ++replica.shape) {
      const ReplicaShape& shape = shapes[replica.shape];
      if (++steps_ > kMostExhaustiveSteps) return false;
      if (vacancies_.Groups(shape) >= shape.pp && PlaceGroup(index, shape)) return true;
    }
    return false;
  }

  bool PlaceGroup(size_t index, const ReplicaShape& shape) {
    std::vector<size_t>& pools = replicas_[index].pools;
    if (std::ssize(pools) == shape.pp) return PlaceReplica(index + 1);
    for (std::optional<size_t> pool = vacancies_.Fullest(shape.kind, shape.tp); pool;
         pool = vacancies_.Fullest(shape.kind, vacancies_.Free(*pool) + 1)) {
      if (++steps_ > kMostExhaustiveSteps) return false;
      vacancies_.Adjust(*pool, -shape.tp);
      pools.push_back(*pool);
      if (PlaceGroup(index, shape)) return true;
      pools.pop_back();
      vacancies_.Adjust(*pool, shape.tp);
    }
    return false;
  }

  Vacancies vacancies_;
  std::span<const ReplicaDemand> demands_;
  std::vector<Packing::Replica> replicas_;
  int64_t steps_ = 0;
};

// Whether the replicas need more GPUs than there are, whatever their shapes.
bool Outnumbers(std::span<const ReplicaDemand> demands, int64_t gpus) {
  for (const ReplicaDemand& demand : demands) {
    int64_t least = gpus + 1;
    for (const ReplicaShape& shape : demand.shapes) least = std::min(least, shape.tp * shape.pp);
    if (demand.replicas > gpus / least) return true;
    gpus -= demand.replicas * least;
  }
  return false;
}

}  // namespace

Packing Pack(std::span<const GpuPool> pools, std::span<const ReplicaDemand> demands) {
  const Vacancies empty(pools);
  const std::vector<size_t> first_order = DemandOrder(empty, demands);
  Packing best;
  for (const Taste taste : {Taste::kSimple, Taste::kFrugal}) {
    std::vector<size_t> order = first_order;
    for (int round = 0; round < kRoundsPerTaste; ++round) {
      if (!CheckCancelled().ok()) return best;
      Packing packing = PackGreedily(empty, demands, taste, order);
      if (packing.complete) return packing;
      if (packing.replicas.size() > best.replicas.size()) best = std::move(packing);
    }
  }

  int64_t gpus = 0;
  for (const GpuPool& pool : pools) gpus += pool.gpus;
  best.proven_impossible = Outnumbers(demands, gpus);
  if (!best.proven_impossible && gpus <= kMostGpusToExhaust) {
    Packing packing = ExhaustiveSearch(empty, demands, first_order).Run();
    if (packing.complete) return packing;
    best.proven_impossible = packing.proven_impossible;
  }
  return best;
}

}  // namespace blockfit
