// One replica of a model in vLLM or SGLang: what any range of its blocks costs a GPU, and what that
// leaves for the cache. Plan() and StageCosts both price stages here.

#ifndef BLOCKFIT_PLANNER_PLAN_REPLICA_H_
#define BLOCKFIT_PLANNER_PLAN_REPLICA_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "planner/plan/fitted_terms.h"
#include "planner/plan/overheads.h"
#include "planner/plan/paging.h"
#include "planner/plan/setup.h"
#include "planner/plan/sharding.h"

namespace blockfit {

// Each GPU of one pipeline stage.
struct Stage {
  const Gpu* gpu = nullptr;
  int64_t first_block = 0;
  int64_t end_block = 0;
  int64_t weights = 0;
  StageOverheads overheads;
  PageCost page_cost;
  int64_t band = 0;  // How far off the pool may be.
};

class Replica {
 public:
  // Keeps references to both arguments.
  static absl::StatusOr<Replica> Create(const Setup& setup, const FittedTerms& terms);

  Stage PriceStage(int64_t first_block, int64_t end_block, const Gpu& gpu) const;
  // What the engine gives the cache; negative by as much as it falls short.
  int64_t PoolBytes(const Stage& stage, double utilization) const;
  // What nothing accounts for, beside a cache of `cache_bytes`.
  int64_t FreeBytes(const Stage& stage, int64_t cache_bytes) const;

  const Setup& setup() const { return *setup_; }
  const Paging& paging() const { return paging_; }
  // What no measurement covers, such as "TP above 4"; empty if all is covered.
  const std::string& unmeasured() const { return unmeasured_; }

 private:
  Replica(const Setup& setup, const FittedTerms& terms, Paging paging);

  const Setup* setup_;
  const FittedTerms* terms_;
  Paging paging_;
  RankWeights weights_;
  Overheads overheads_;
  std::string unmeasured_;
};

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_PLAN_REPLICA_H_
