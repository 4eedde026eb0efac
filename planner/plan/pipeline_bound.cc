#include "planner/plan/pipeline_bound.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "planner/plan/fitted_terms.h"
#include "planner/plan/paging.h"
#include "planner/plan/replica.h"
#include "planner/plan/setup.h"

namespace blockfit {

// Each member refers to the one before.
struct PipelineBound::Parts {
  double SureRequests(int64_t first_block, int64_t end_block) const {
    const Stage stage = replica->PriceStage(first_block, end_block, request.gpu);
    const int64_t band = request.cache_bytes ? 0 : replica->Band(stage, setup->settings.context);
    const int64_t pool = replica->PoolBytes(stage, setup->settings.utilization) - band;
    return replica->paging().Requests(replica->paging().RoomIn(pool, stage.page_cost), demand);
  }

  PlanRequest request;
  absl::StatusOr<Setup> setup;
  absl::StatusOr<Replica> replica;  // Without one, nothing is ruled out.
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
  parts.replica = Replica::Create(*parts.setup, FittedTerms::BuiltIn());
  if (!parts.replica.ok()) return;
  const Paging& paging = parts.replica->paging();
  parts.demand = parts.request.lengths.empty() ? paging.DemandOf(parts.setup->settings.context)
                                               : paging.DemandOf(parts.request.lengths);
}

PipelineBound::~PipelineBound() = default;

int64_t PipelineBound::MostUsers(int64_t pp) const {
  const Parts& parts = *parts_;
  const int64_t asked = parts.request.concurrency;
  if (!parts.replica.ok()) return asked;
  const Setup& setup = *parts.setup;
  const int64_t blocks = setup.inventory->num_blocks();
  if (pp < 2 || pp > blocks) return asked;

  // The first has the embedding, the last the head, and the one before it any extra block.
  const auto size = [&](int64_t stage) { return EvenShare(setup.engine(), blocks, pp, stage); };
  const int64_t last = blocks - size(pp - 1);
  const double requests =
      std::min({parts.SureRequests(0, size(0)), parts.SureRequests(last - size(pp - 2), last),
                parts.SureRequests(last, blocks), static_cast<double>(setup.settings.max_seqs)});
  // A mix's mean is inexact.
  return std::min(asked, static_cast<int64_t>(requests * (1 + 1e-9)) * setup.settings.dp_attention);
}

}  // namespace blockfit
