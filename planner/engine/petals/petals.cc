// Petals' profile and its defaults.

#include "planner/engine/petals/petals.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <span>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "planner/engine/petals/server.h"
#include "quant/base/errors.h"
#include "quant/base/limits.h"

namespace blockfit {
namespace {

class Petals final : public ServingEngine {
 public:
  Petals() : ServingEngine({.title = "Petals", .joins_swarm = true}, EngineData("petals_flags")) {}

  std::span<const EngineProfile> profiles() const override { return profiles_.common; }

  int64_t UsualContext(const Inventory& inventory) const override {
    return std::min<int64_t>(inventory.max_context.value_or(kMaxContextTokens),
                             inventory.petals_attention_groups > 1 ? 8192 : 2048);
  }

  absl::Status Resolve(Setup& setup) const override {
    const Quant quant = setup.request->quant;
    if (quant == Quant::kFp8 || IsWhatIf(quant))
      return BadInput("Petals quantizes to nf4 or int8, or not at all; it has no {}",
                      QuantName(quant));
    return SizeWeights(
        {.dtype = setup.request->dtype, .quant = quant == Quant::kAuto ? Quant::kNf4 : quant},
        setup);
  }

  // It only counts devices.
  std::vector<int64_t> TensorParallelSizes(const Setup& /*setup*/) const override {
    return {1, 2, 3, 4, 5, 6, 7, 8};
  }

  absl::StatusOr<PlanResult> PlanServer(const Setup& setup) const override {
    return PlanPetalsServer(setup, profiles_.RulesOf(setup.profile));
  }

  absl::Status ApplySettings(const PastedSettings& pasted, const Model& /*model*/,
                             PlanRequest& request) const override {
    if (pasted.Has("devices")) request.tp = pasted.Count("devices");
    return absl::OkStatus();
  }

 private:
  Profiles<PetalsRules> profiles_{EngineData("petals")};
};

}  // namespace

const ServingEngine& PetalsEngine() {
  static const absl::NoDestructor<Petals> kEngine;
  return *kEngine;
}

}  // namespace blockfit
