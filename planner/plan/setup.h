// The first step of a plan: a request, checked, with the engine's defaults filled in.

#ifndef BLOCKFIT_PLANNER_PLAN_SETUP_H_
#define BLOCKFIT_PLANNER_PLAN_SETUP_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "planner/footprint/footprint.h"
#include "planner/model/model.h"
#include "planner/plan/gguf_bytes.h"
#include "planner/plan/profile.h"
#include "planner/plan/request.h"
#include "planner/plan/result.h"

namespace blockfit {

// Points at the model and the request, which must outlive it.
struct Setup {
  const Model* model = nullptr;
  const Inventory* inventory = nullptr;
  const PlanRequest* request = nullptr;
  const EngineProfile* profile = nullptr;
  Footprint footprint;
  std::optional<GgufBytes> gguf;  // Set if the weights are served from a GGUF file as they are.
  PlanSettings settings;
  // The lowest among the stages' GPUs, which picks the kernels. 0 if none is known.
  int compute_capability = 0;
  bool towers = false;      // Vision or audio towers are loaded.
  int64_t graph_batch = 0;  // The largest batch that a CUDA graph is captured for.

  EngineKind engine() const { return request->engine.kind; }
  std::span<const Gpu> gpus() const {
    return request->stage_gpus.empty() ? std::span(&request->gpu, 1) : request->stage_gpus;
  }
  const Gpu& stage_gpu(size_t stage) const { return gpus()[gpus().size() == 1 ? 0 : stage]; }
  // The ranks that share one copy of the attention weights.
  int64_t attention_tp() const { return settings.tp / settings.dp_attention; }
  // The schedulers that requests are spread over, each with a cache of its own.
  int64_t schedulers() const { return settings.replicas * settings.dp_attention; }
};

absl::StatusOr<Setup> ResolveSetup(const Model& model, const PlanRequest& request);

// The blocks that the engine's even split gives one of the stages.
int64_t EvenShare(EngineKind engine, int64_t blocks, int64_t stages, int64_t stage);

// The blocks of each pipeline stage: the request's, or the engine's even split.
absl::StatusOr<std::vector<int64_t>> ResolvePartition(const Setup& setup);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_PLAN_SETUP_H_
