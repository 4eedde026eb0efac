#ifndef BLOCKFIT_TESTS_PLANNER_PLAN_FIXTURES_H_
#define BLOCKFIT_TESTS_PLANNER_PLAN_FIXTURES_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "planner/plan/plan.h"
#include "quant/base/units.h"
#include "tests/support/catalogue.h"
#include "tests/support/status.h"

namespace blockfit {

// A preset with more keys, which win over its own.
inline Model PresetWith(std::string_view name, std::string_view members) {
  const std::string_view config = FindPreset(name).value_or(Preset()).config;
  return Model::FromConfig(absl::StrCat(config.substr(0, config.rfind('}')), ",", members, "}"))
      .value();
}

inline PlanRequest On(std::string_view gpu, std::string_view engine, int64_t context,
                      int64_t tp = 1) {
  return {.engine = ParseEngine(engine).value(),
          .gpu = CatalogueGpu(gpu),
          .tp = tp,
          .context = context};
}

// The set-up of llm-d-planner's published start-ups.
inline PlanRequest AsLogged(int64_t tp = 1) {
  PlanRequest request = On("h100", "vllm@0.19", 8192, tp);
  request.utilization = 0.95;
  return request;
}

inline double InGiB(int64_t bytes) { return static_cast<double>(bytes) / kGiB; }

// What one request of the planned length takes on the tightest rank.
inline int64_t RequestBytes(const PlanResult& plan) {
  return PagesPerRequest(plan.cache, plan.settings.context) * plan.cache.page_bytes;
}

inline constexpr std::string_view kBlockFp8 = R"("quantization_config": {"quant_method": "fp8",
    "fmt": "e4m3", "activation_scheme": "dynamic", "weight_block_size": [128, 128]})";

inline Model MambaModel() {
  return Model::FromConfig(R"({"model_type": "mamba2", "hidden_size": 4096, "num_heads": 128,
      "head_dim": 64, "state_size": 128, "n_groups": 8, "conv_kernel": 4, "expand": 2,
      "num_hidden_layers": 64, "vocab_size": 32768})")
      .value();
}

}  // namespace blockfit

#endif  // BLOCKFIT_TESTS_PLANNER_PLAN_FIXTURES_H_
