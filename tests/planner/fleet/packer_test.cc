#include "planner/fleet/packer.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <random>
#include <span>
#include <vector>

#include "gtest/gtest.h"

namespace blockfit {
namespace {

bool Exists(std::vector<GpuPool>& pools, std::span<const ReplicaDemand* const> replicas);

bool ExistsWith(const ReplicaShape& shape, int64_t groups, std::vector<GpuPool>& pools,
                std::span<const ReplicaDemand* const> rest) {
  if (groups == 0) return Exists(pools, rest);
  for (GpuPool& pool : pools) {
    if (pool.kind != shape.kind || pool.gpus < shape.tp) continue;
    pool.gpus -= shape.tp;
    const bool found = ExistsWith(shape, groups - 1, pools, rest);
    pool.gpus += shape.tp;
    if (found) return true;
  }
  return false;
}

// Brute force.
bool Exists(std::vector<GpuPool>& pools, std::span<const ReplicaDemand* const> replicas) {
  return replicas.empty() ||
         std::ranges::any_of(replicas.front()->shapes, [&](const ReplicaShape& shape) {
           return ExistsWith(shape, shape.pp, pools, replicas.subspan(1));
         });
}

void Audit(std::vector<GpuPool> pools, std::vector<ReplicaDemand> demands, const Packing& packing) {
  for (const Packing::Replica& replica : packing.replicas) {
    const ReplicaShape& shape = demands[replica.demand].shapes[replica.shape];
    EXPECT_GE(--demands[replica.demand].replicas, 0);
    EXPECT_EQ(std::ssize(replica.pools), shape.pp);
    for (const size_t pool : replica.pools) {
      EXPECT_EQ(pools[pool].kind, shape.kind);
      EXPECT_GE(pools[pool].gpus -= shape.tp, 0);
    }
  }
  EXPECT_EQ(packing.complete, std::ranges::all_of(demands, [](const ReplicaDemand& left) {
              return left.replicas == 0;
            }));
}

TEST(Packer, FindsAPackingWheneverBruteForceDoes) {
  int complete = 0;
  for (uint32_t seed = 0; seed < 600; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto up_to = [&random](uint32_t most) {
      return static_cast<int64_t>(1 + (random() % most));
    };
    std::vector<GpuPool> pools = {
        {0, up_to(8)}, {1, up_to(8)}, {0, up_to(8)}, {random() % 2, up_to(8)}};
    std::vector<ReplicaDemand> demands(3);
    std::vector<const ReplicaDemand*> replicas;
    for (ReplicaDemand& demand : demands) {
      demand.replicas = up_to(2);
      demand.shapes = {{random() % 2, up_to(4), up_to(2), up_to(3)},
                       {random() % 2, up_to(5), 1, up_to(3)}};
      replicas.insert(replicas.end(), static_cast<size_t>(demand.replicas), &demand);
    }
    const Packing packing = Pack(pools, demands);
    Audit(pools, demands, packing);
    EXPECT_EQ(packing.complete, Exists(pools, replicas));
    EXPECT_NE(packing.complete, packing.proven_impossible);
    complete += packing.complete ? 1 : 0;
  }
  EXPECT_GT(complete, 100);
  EXPECT_LT(complete, 550);
}

// Best fit puts the 4 into the pool of 6, which then has no room for a 3.
TEST(Packer, SearchesWhereGreedFails) {
  const std::vector<GpuPool> pools = {{0, 7}, {0, 6}};
  const std::vector<ReplicaDemand> demands = {{1, {{0, 4}}}, {3, {{0, 3}}}};
  const Packing packing = Pack(pools, demands);
  Audit(pools, demands, packing);
  EXPECT_TRUE(packing.complete);
}

TEST(Packer, FillsALargeFleetToTheLastGpu) {
  std::vector<GpuPool> pools;
  pools.reserve(400);
  for (size_t node = 0; node < 400; ++node) pools.push_back({node % 2, 8});
  // The first demand would rather have the GPUs that the others cannot do without.
  const std::vector<ReplicaDemand> demands = {
      {800, {{0, 1, 1, 80}, {1, 2, 1, 24}}}, {100, {{0, 8, 1, 80}}}, {100, {{0, 4, 2, 80}}}};
  const Packing packing = Pack(pools, demands);
  Audit(pools, demands, packing);
  EXPECT_TRUE(packing.complete);
}

}  // namespace
}  // namespace blockfit
