// Packs replicas onto pools of equal GPUs. This file knows nothing of models: a replica is a shape.

#ifndef BLOCKFIT_PLANNER_FLEET_PACKER_H_
#define BLOCKFIT_PLANNER_FLEET_PACKER_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace blockfit {

// The largest fleet that gets the exhaustive search, which recurses once for each group of GPUs.
inline constexpr int64_t kMostGpusToExhaust = 512;

// The GPUs of one kind on one node.
struct GpuPool {
  size_t kind = 0;
  int64_t gpus = 0;
};

// One way to run a replica: `pp` groups of `tp` GPUs of one kind, each group within one pool.
struct ReplicaShape {
  // Of all its GPUs.
  double bytes() const { return static_cast<double>(tp * pp) * static_cast<double>(gpu_bytes); }

  size_t kind = 0;
  int64_t tp = 1;
  int64_t pp = 1;
  int64_t gpu_bytes = 0;  // Of each GPU.
};

struct ReplicaDemand {
  int64_t replicas = 1;
  std::vector<ReplicaShape> shapes;
};

struct Packing {
  struct Replica {
    size_t demand = 0;
    size_t shape = 0;
    std::vector<size_t> pools;  // One for each group.
  };
  std::vector<Replica> replicas;
  // Whether every replica has a place.
  bool complete = false;
  // If not, whether every assignment was tried.
  bool proven_impossible = false;
};

// Greedy first: the demands with least choice go first, and each group takes the fullest pool that
// has room. A demand that is left short moves to the front for another round. If that fails on a
// small fleet, a bounded exhaustive search follows. Bin packing is NP-hard, so on a large and
// nearly full fleet a complete packing can be missed; the result is then the fullest one found.
Packing Pack(std::span<const GpuPool> pools, std::span<const ReplicaDemand> demands);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_FLEET_PACKER_H_
