// Which dtype, weight format and cache format an engine ends up with on given GPUs.

#ifndef BLOCKFIT_PLANNER_ENGINE_TORCH_PRECISION_H_
#define BLOCKFIT_PLANNER_ENGINE_TORCH_PRECISION_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "planner/engine/paging.h"
#include "planner/engine/replica.h"
#include "planner/engine/setup.h"
#include "planner/engine/torch/rules.h"

namespace blockfit {

// Fills in the footprint, and the settings' `dtype`, `quant` and `kv_dtype`. Fails for what the
// engine cannot run on the GPUs.
absl::Status ResolvePrecision(const TorchRules& rules, Setup& setup);

// The engine's name for the method that runs these weights; empty if they are not quantized.
std::string_view QuantMethod(const Footprint& footprint);

// Why the engine would not load weights that ResolvePrecision let through.
std::optional<Hazard> FormatHazard(const Setup& setup, const TorchRules& rules);

// The layers' caches in those formats. Fails for kinds whose paging is not modelled.
absl::StatusOr<CacheKinds> SortCaches(const Setup& setup, const TorchRules& rules);

// Of the largest image, if some blocks attend to an image in place of the text; otherwise 0.
int64_t ImageTokens(const Setup& setup);

// The tokens of a page, before recurrent state has its say.
int64_t BasePageTokens(const Setup& setup, int64_t usual);

// The kernels of latent attention read pages of at least this many tokens.
inline constexpr int64_t kLatentPageTokens = 64;

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_ENGINE_TORCH_PRECISION_H_
