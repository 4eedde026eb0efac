// Rules pipelines out without planning them.

#ifndef BLOCKFIT_PLANNER_PLAN_PIPELINE_BOUND_H_
#define BLOCKFIT_PLANNER_PLAN_PIPELINE_BOUND_H_

#include <cstdint>
#include <memory>

#include "planner/model/model.h"
#include "planner/plan/request.h"

namespace blockfit {

// Bounds the pipelines of one TP size on one kind of GPU, under the engine's even split. It prices
// three of their stages as if there were only two, which never leaves a stage less room.
class PipelineBound {
 public:
  // Keeps a reference to `model`.
  PipelineBound(const Model& model, PlanRequest request, int64_t tp);
  ~PipelineBound();

  // At least the `users_low` of one replica with `pp` stages, or else the request's `concurrency`
  // if that is fewer. Takes constant time.
  int64_t MostUsers(int64_t pp) const;

 private:
  struct Parts;

  std::unique_ptr<Parts> parts_;
};

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_PLAN_PIPELINE_BOUND_H_
