// From a config's text to each block's size: parsing, the inventory and the footprint together.

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "benchmark/benchmark.h"
#include "planner/footprint/footprint.h"
#include "planner/footprint/size.h"
#include "planner/model/model.h"
#include "planner/spec/presets.h"

namespace blockfit {
namespace {

std::string_view ConfigOf(std::string_view preset) {
  return FindPreset(preset).value_or(Preset{}).config;
}

void SizeRepeatedly(benchmark::State& state, std::string_view config) {
  for ([[maybe_unused]] const auto iteration : state) {
    const absl::StatusOr<Model> model = Model::FromConfig(config);
    absl::StatusOr<SizeResult> size = model.ok() ? Size(*model) : model.status();
    if (!size.ok()) state.SkipWithError(size.status().ToString());
    benchmark::DoNotOptimize(size);
  }
}

void ConfigToSizes(benchmark::State& state, std::string_view preset) {
  SizeRepeatedly(state, ConfigOf(preset));
}
BENCHMARK_CAPTURE(ConfigToSizes, llama_70b, "llama-3.1-70b")->Unit(benchmark::kMicrosecond);
BENCHMARK_CAPTURE(ConfigToSizes, deepseek_v3, "deepseek-v3")->Unit(benchmark::kMicrosecond);

// With `ignoring`, the config also lists modules of each layer that stay unquantized.
void Layers(benchmark::State& state, bool ignoring) {
  const std::string_view base = ConfigOf("deepseek-v3");
  std::string config =
      absl::StrCat(base.substr(0, base.rfind('}')), R"(,"num_hidden_layers":)", state.range());
  if (ignoring) {
    absl::StrAppend(&config, R"(,"quantization_config":{"quant_algo":"NVFP4","ignore":["lm_head")");
    for (int64_t layer = 0; layer < state.range(); ++layer) {
      absl::StrAppend(&config, R"(,"model.layers.)", layer, R"(.self_attn*")");
    }
    absl::StrAppend(&config, "]}");
  }
  SizeRepeatedly(state, absl::StrCat(config, "}"));
}
BENCHMARK_CAPTURE(Layers, plain, false)
    ->Arg(40)
    ->Arg(400)
    ->Arg(4000)
    ->Unit(benchmark::kMicrosecond);
BENCHMARK_CAPTURE(Layers, ignore_list, true)
    ->Arg(40)
    ->Arg(400)
    ->Arg(4000)
    ->Unit(benchmark::kMicrosecond);

// What each plan pays, once the model is loaded.
void FootprintOnly(benchmark::State& state) {
  const absl::StatusOr<Model> model = Model::FromConfig(ConfigOf("llama-3.1-70b"));
  for ([[maybe_unused]] const auto iteration : state) {
    benchmark::DoNotOptimize(ComputeFootprint(*model, {}));
  }
}
BENCHMARK(FootprintOnly)->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace blockfit
