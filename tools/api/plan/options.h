// The options of `plan`. Questions that build on it share those that do not pick the hardware.

#ifndef BLOCKFIT_TOOLS_API_PLAN_OPTIONS_H_
#define BLOCKFIT_TOOLS_API_PLAN_OPTIONS_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "planner/hardware/catalogue.h"
#include "planner/plan/request.h"
#include "tools/api/environment.h"
#include "tools/api/option.h"

namespace blockfit {

// What `--context auto` reads as, which only `plan` resolves. As in vLLM, it may be typed as -1.
inline constexpr int64_t kLongestContextThatFits = -1;

// The engine, the workload, the precision and the engine's settings.
Options<PlanRequest> WorkloadOptions();

// --gpus, --tp, --pp and the rest of how a model is split.
Options<PlanRequest> ParallelismOptions();

// The catalogue, with the cards of --gpu-file.
class GpuSource {
 public:
  // Put it before any option that names a GPU.
  static Options<GpuSource> FileOption();

  const GpuCatalogue& catalogue() const { return extended_ ? *extended_ : GpuCatalogue::BuiltIn(); }

  // What ParseGpuChoice reads, or "local" where the environment may reach this machine.
  absl::StatusOr<GpuChoice> Read(const JsonNode& value, const Environment& environment) const;

 private:
  std::shared_ptr<const GpuCatalogue> extended_;
};

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_PLAN_OPTIONS_H_
