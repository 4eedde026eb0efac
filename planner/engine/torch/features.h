// The features that vLLM's and SGLang's flag tables give the same settings.

#ifndef BLOCKFIT_PLANNER_ENGINE_TORCH_FEATURES_H_
#define BLOCKFIT_PLANNER_ENGINE_TORCH_FEATURES_H_

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "planner/budget/features.h"
#include "planner/engine/pasted.h"

namespace blockfit {

// `adapters` has the engine's defaults.
absl::Status ReadSharedFeatures(const PastedSettings& pasted, Adapters adapters,
                                Features& features);

absl::Status ReadSpareExperts(const PastedSettings& pasted, std::string_view setting,
                              std::string_view member, Features& features);

// No engine proposes more tokens than this at a time.
inline constexpr int64_t kMostProposedTokens = 256;

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_ENGINE_TORCH_FEATURES_H_
