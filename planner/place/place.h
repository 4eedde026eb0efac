// Splits one replica's blocks into pipeline stages over unequal GPUs.

#ifndef BLOCKFIT_PLANNER_PLACE_PLACE_H_
#define BLOCKFIT_PLANNER_PLACE_PLACE_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "planner/hardware/gpu.h"
#include "planner/model/model.h"
#include "planner/plan/request.h"
#include "planner/plan/result.h"

namespace blockfit {

struct PlaceRequest {
  // The engine, workload and precision. Its GPUs and partition are ignored.
  PlanRequest workload;
  // Each `workload.tp` consecutive GPUs (by default, each GPU) form one stage,
  // which has the memory of the smallest of them.
  std::vector<Gpu> gpus;
  // Choose the order of the stages too.
  bool reorder = false;
};

struct PlaceResult {
  // Plan() gives `plan` for this. It has the `partition` and the `stage_gpus`.
  PlanRequest request;
  PlanResult plan;
  // For each rank, the position of its GPU in the request.
  std::vector<int64_t> devices;
  // What the engine's own split would reach, in the order given.
  double even_max_concurrency = 0;
};

// Of the splits that give every stage a block, finds one that fits if any does, and among those the
// one with the most users and then the highest `max_concurrency`. If none has room for a cache, it
// is the one that lacks the least memory. Where the search for a fit stops at its limit, the plan's
// assumptions say so.
absl::StatusOr<PlaceResult> Place(const Model& model, const PlaceRequest& request);

// Makes `launch` use these GPUs, in this order, numbered as nvidia-smi does.
void PinDevices(const std::vector<int64_t>& devices, LaunchCommand& launch);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_PLACE_PLACE_H_
