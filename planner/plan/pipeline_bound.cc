#include "planner/plan/pipeline_bound.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "planner/engine/engine.h"
#include "planner/plan/setup.h"

namespace blockfit {

// Each member refers to the one before.
struct PipelineBound::Parts {
  double SureRequests(int64_t first_block, int64_t end_block) const {
    const Stage stage = replica->PriceStage(first_block, end_block, request.gpu);
    const int64_t band = setup->fixed_pool() ? 0 : stage.band;
    const int64_t pool = replica->PoolBytes(stage, setup->settings.utilization) - band;
    return replica->paging().Requests(replica->paging().RoomIn(pool, stage.page_cost), demand);
  }

  PlanRequest request;
  absl::StatusOr<Setup> setup;
  std::unique_ptr<Replica> replica;  // Without one, nothing is ruled out.
  Demand demand;
};

PipelineBound::PipelineBound(const Model& model, PlanRequest request, int64_t tp)
    : parts_(std::make_unique<Parts>()) {
  Parts& parts = *parts_;
  parts.request = std::move(request);
  parts.request.tp = tp;
  parts.request.pp = 2;
  parts.request.gpus.reset();
  parts.request.gpus_per_node.reset();
  parts.setup = ResolveSetup(model, parts.request);
  if (!parts.setup.ok()) return;
  parts.replica = parts.setup->engine->CreateReplica(*parts.setup).value_or(nullptr);
  if (parts.replica == nullptr) return;
  parts.demand =
      parts.replica->paging().MeanDemand(parts.request.lengths, parts.setup->settings.context);
}

PipelineBound::~PipelineBound() = default;

int64_t PipelineBound::MostUsers(int64_t pp) const {
  const Parts& parts = *parts_;
  const int64_t asked = parts.request.concurrency;
  if (parts.replica == nullptr || parts.request.shared_prefix > 0) return asked;
  const Setup& setup = *parts.setup;
  const int64_t blocks = setup.inventory->num_blocks();
  if (pp < 2 || pp > blocks) return asked;

  // The first has the embedding, the last the head, and the one before it any extra block.
  const auto size = [&](int64_t stage) { return EvenShare(setup, pp, stage); };
  const int64_t last = blocks - size(pp - 1);
  const double requests =
      std::min({parts.SureRequests(0, size(0)), parts.SureRequests(last - size(pp - 2), last),
                parts.SureRequests(last, blocks), static_cast<double>(setup.settings.max_seqs)});
  // A mix's mean is inexact.
  return std::min(asked, static_cast<int64_t>(requests * (1 + 1e-9)) * setup.settings.dp_attention);
}

}  // namespace blockfit
