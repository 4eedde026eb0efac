// The engines that there are, and their names.

#ifndef BLOCKFIT_PLANNER_ENGINE_REGISTRY_H_
#define BLOCKFIT_PLANNER_ENGINE_REGISTRY_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "planner/budget/request.h"

namespace blockfit {

class ServingEngine;
struct EngineProfile;

// Adds an engine to the built-in ones. Call it before any other thread plans. `get` returns the
// same object each time, and is only called once the engine is needed.
EngineKind RegisterEngine(std::string_view name, const ServingEngine& (*get)());

// The default is first.
std::vector<EngineKind> EngineKinds();
std::vector<std::string_view> EngineKindNames();
const ServingEngine& EngineOf(EngineKind kind);

// Reads "vllm", "vLLM@0.19", "vllm@v0.19.1rc1", "sglang" or "petals".
absl::StatusOr<Engine> ParseEngine(std::string_view text);
std::string_view EngineKindName(EngineKind kind);
// "vllm@0.19.0", or "vllm" without a version.
std::string EngineName(const Engine& engine);
// "vLLM", as its authors write it.
std::string_view EngineTitle(EngineKind kind);

// Oldest first.
std::span<const EngineProfile> EngineProfiles(EngineKind kind);
// The last profile that begins at or before the engine's version; else the oldest.
const EngineProfile& NearestProfile(const Engine& engine);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_ENGINE_REGISTRY_H_
