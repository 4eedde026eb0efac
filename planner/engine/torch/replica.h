// The lines of a replica's budget, and what a reader must know to trust them.

#ifndef BLOCKFIT_PLANNER_ENGINE_TORCH_REPLICA_H_
#define BLOCKFIT_PLANNER_ENGINE_TORCH_REPLICA_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "planner/engine/replica.h"
#include "planner/engine/setup.h"
#include "planner/engine/torch/draft.h"
#include "planner/engine/torch/overheads.h"
#include "planner/engine/torch/rules.h"
#include "planner/engine/torch/sharding.h"

namespace blockfit {

// Which overheads move an engine's pool.
struct Charges {
  bool activations_and_runtime = false;
  bool graphs = false;
  bool budgets_from_free_memory = false;  // So the CUDA context does, though it is not charged.
};

class TorchReplica : public Replica {
 public:
  // Requires that CheckShardable and SortCaches pass. Keeps references to `setup` and `rules`.
  TorchReplica(const Setup& setup, const TorchRules& rules, const PoolRules& pool_rules,
               const Warmup& warmup, const Charges& charges);

  bool Extrapolates() const final { return !unmeasured_.empty(); }
  std::optional<Hazard> StartupHazard(const Stage& stage, double utilization) const override;

 protected:
  const Overheads& overheads() const { return overheads_; }
  // What the engine finds free on a GPU before it loads anything.
  int64_t FreeAtStart(const Gpu& gpu) const;
  std::vector<std::string> Assumptions(std::span<const Stage> stages) const;

 private:
  void AddLines(Stage& stage) const final;
  void AddFeatureLines(Stage& stage) const;
  void AddFeatureAssumptions(std::vector<std::string>& notes) const;

  const TorchRules& rules_;
  Charges charges_;
  Draft draft_;
  RankWeights weights_;
  Overheads overheads_;
  // What no measurement covers, such as "this version".
  absl::InlinedVector<std::string_view, 4> unmeasured_;
};

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_ENGINE_TORCH_REPLICA_H_
