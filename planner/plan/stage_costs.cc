#include "planner/plan/stage_costs.h"

#include <utility>

#include "absl/container/inlined_vector.h"
#include "planner/engine/engine.h"
#include "planner/plan/capacity.h"
#include "planner/plan/setup.h"
#include "quant/base/status_macros.h"

namespace blockfit {

// On the heap, so that the replica's pointer to the set-up survives a move.
struct StageCosts::Parts {
  Setup setup;
  std::unique_ptr<Replica> replica;
  Demand demand;
};

absl::StatusOr<StageCosts> StageCosts::Create(const Model& model, const PlanRequest& request) {
  auto parts = std::make_unique<Parts>();
  ASSIGN_OR_RETURN(parts->setup, ResolveSetup(model, request));
  ASSIGN_OR_RETURN(parts->replica, parts->setup.engine->CreateReplica(parts->setup));
  parts->demand = parts->replica->paging().DemandOf(parts->setup.settings.context);
  return StageCosts(std::move(parts));
}

StageCosts::StageCosts(std::unique_ptr<const Parts> parts) : parts_(std::move(parts)) {}
StageCosts::StageCosts(StageCosts&&) noexcept = default;
StageCosts& StageCosts::operator=(StageCosts&&) noexcept = default;
StageCosts::~StageCosts() = default;

int64_t StageCosts::blocks() const { return parts_->setup.inventory->num_blocks(); }

StageCost StageCosts::Cost(int64_t first_block, int64_t end_block, const Gpu& gpu) const {
  const Replica& replica = *parts_->replica;
  const Stage stage = replica.PriceStage(first_block, end_block, gpu);
  const int64_t pool = replica.PoolBytes(stage, parts_->setup.settings.utilization);
  const double concurrency =
      pool < 0 ? static_cast<double>(pool) / static_cast<double>(gpu.memory_bytes)
               : replica.paging().Requests(replica.paging().RoomIn(pool, stage.page_cost),
                                           parts_->demand);
  return {.weight_bytes = stage.Bytes(BudgetPart::kWeights),
          .activation_bytes = stage.Bytes(BudgetPart::kActivations),
          .runtime_bytes = stage.Bytes(BudgetPart::kRuntime),
          .graph_bytes = stage.Bytes(BudgetPart::kGraphs),
          .pool_bytes = pool,
          .band_bytes = stage.band,
          .page_bytes = stage.page_cost.page_bytes,
          .concurrency = concurrency,
          .context_bytes = stage.Bytes(BudgetPart::kContext)};
}

Assessment StageCosts::Assess(std::span<const StageRange> ranges) const {
  const Replica& replica = *parts_->replica;
  absl::InlinedVector<Stage, 4> stages;
  for (const auto& [first, end, gpu] : ranges)
    stages.push_back(replica.PriceStage(first, end, *gpu));
  replica.EqualizePools(stages);
  return AssessCapacity(replica, stages);
}

bool StageCosts::shares_least_pool() const {
  return parts_->replica->pool_rules().shares_least_pool;
}

double StageCosts::ConcurrencyIn(int64_t first_block, int64_t end_block, int64_t pool_bytes) const {
  const Paging& paging = parts_->replica->paging();
  return paging.Requests(paging.RoomIn(pool_bytes, paging.CostOf(first_block, end_block)),
                         parts_->demand);
}

}  // namespace blockfit
