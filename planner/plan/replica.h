// One replica of a model in vLLM or SGLang: what any range of its blocks costs a GPU, and what that
// leaves for the cache. Plan() and StageCosts both price stages here.

#ifndef BLOCKFIT_PLANNER_PLAN_REPLICA_H_
#define BLOCKFIT_PLANNER_PLAN_REPLICA_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "planner/plan/fitted_terms.h"
#include "planner/plan/overheads.h"
#include "planner/plan/paging.h"
#include "planner/plan/setup.h"
#include "planner/plan/sharding.h"
#include "quant/base/limits.h"

namespace blockfit {

// Each GPU of one pipeline stage.
struct Stage {
  const Gpu* gpu = nullptr;
  int64_t first_block = 0;
  int64_t end_block = 0;
  int64_t weights = 0;
  StageOverheads overheads;
  PageCost page_cost;
  // How far off the pool may be, where measurements cover the set-up.
  int64_t measured_band = 0;
  // What this stage has room for, but loses because the engine gives all stages the same pool.
  int64_t withheld = 0;
};

class Replica {
 public:
  // Keeps references to both arguments.
  static absl::StatusOr<Replica> Create(const Setup& setup, const FittedTerms& terms);

  Stage PriceStage(int64_t first_block, int64_t end_block, const Gpu& gpu) const;
  // SGLang sizes every stage's pool from the rank that has least memory free.
  bool SharesLeastPool() const;
  // Applies that rule, if the engine has it, to all the stages of a replica.
  void EqualizePools(std::span<Stage> stages) const;

  // How far off the pool may be, in a plan for this context.
  int64_t Band(const Stage& stage, int64_t context) const;

  // What the engine gives the cache; negative by as much as it falls short.
  int64_t PoolBytes(const Stage& stage, double utilization) const;
  // What nothing accounts for, beside a cache of `cache_bytes`.
  int64_t FreeBytes(const Stage& stage, int64_t cache_bytes) const;

  const Setup& setup() const { return *setup_; }
  const Paging& paging() const { return paging_; }
  // Whether a plan for this context lies outside the measurements.
  bool Extrapolates(int64_t context) const;
  // What no measurement covers, such as "TP above 4"; empty if all is covered.
  std::string Unmeasured() const;

 private:
  Replica(const Setup& setup, const FittedTerms& terms, Paging paging);

  int64_t FreeAtStart(const Gpu& gpu) const;

  const Setup* setup_;
  const FittedTerms* terms_;
  Paging paging_;
  RankWeights weights_;
  Overheads overheads_;
  absl::InlinedVector<std::string_view, 4> unmeasured_;  // Apart from the context.
  int64_t least_free_at_start_ = kMaxGpuBytes;
};

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_PLAN_REPLICA_H_
