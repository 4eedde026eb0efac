#ifndef BLOCKFIT_PLANNER_PLAN_STAGE_COSTS_H_
#define BLOCKFIT_PLANNER_PLAN_STAGE_COSTS_H_

#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "planner/hardware/gpu.h"
#include "planner/model/model.h"
#include "planner/plan/request.h"
#include "planner/plan/result.h"

namespace blockfit {

// What a contiguous range of blocks costs each GPU of its pipeline stage.
struct StageCost {
  int64_t weight_bytes = 0;
  int64_t activation_bytes = 0;
  int64_t runtime_bytes = 0;
  int64_t graph_bytes = 0;
  // What the engine has left for the cache; negative when it falls short.
  int64_t pool_bytes = 0;
  // `pool_bytes` may be this far off, either way.
  int64_t band_bytes = 0;
  // One page of the pool, on this stage; 0 if its blocks cache nothing.
  int64_t page_bytes = 0;
  // Requests that this stage has room for. A plan's `max_concurrency` is the
  // least over its stages. Negative when `pool_bytes` is, so that a smaller
  // shortfall still ranks higher; above any real figure if the stage caches nothing.
  double concurrency = 0;
  int64_t context_bytes = 0;
};

// Blocks [first_block, end_block) on one kind of GPU.
struct StageRange {
  int64_t first_block = 0;
  int64_t end_block = 0;
  const Gpu* gpu = nullptr;
};

// What a plan would say of some stages, if they were the only ones.
struct Assessment {
  Verdict verdict = Verdict::kNo;
  // Whether the cache serves the users at the bad end of the band, even if the engine may fail to
  // start. Neither this nor `concurrency` ever improves with a further stage.
  bool has_room = false;
  double concurrency = 0;
};

// Prices pipeline stages in constant time, with the code that Plan() uses.
class StageCosts {
 public:
  // The request's `stage_gpus` are the stages' cards, in any order: the
  // engine's defaults follow the first. Its `partition` is ignored. Keeps
  // references to both arguments.
  static absl::StatusOr<StageCosts> Create(const Model& model, const PlanRequest& request);

  StageCosts(StageCosts&&) noexcept;
  StageCosts& operator=(StageCosts&&) noexcept;
  ~StageCosts();

  int64_t blocks() const;

  // Blocks [first_block, end_block) on `gpu`. The stage that starts at 0 also
  // holds the embeddings, and the one that ends at blocks() the head and the
  // sampler. Requires 0 <= first_block < end_block <= blocks().
  StageCost Cost(int64_t first_block, int64_t end_block, const Gpu& gpu) const;

  Assessment Assess(std::span<const StageRange> ranges) const;

  // Whether the engine gives every stage the least `pool_bytes` of any, as SGLang does. A stage's
  // own `concurrency` is then only an upper bound, and this gives the real figure.
  bool shares_least_pool() const;
  double ConcurrencyIn(int64_t first_block, int64_t end_block, int64_t pool_bytes) const;

 private:
  struct Parts;
  explicit StageCosts(std::unique_ptr<const Parts> parts);

  std::unique_ptr<const Parts> parts_;
};

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_PLAN_STAGE_COSTS_H_
