// One plan for a loaded model, without suggestions.

#include <cstdint>
#include <string_view>

#include "benchmark/benchmark.h"
#include "planner/hardware/catalogue.h"
#include "planner/plan/plan.h"
#include "planner/source/source.h"

namespace blockfit {
namespace {

void TimePlan(benchmark::State& state, std::string_view preset, std::string_view engine, int64_t tp,
              int64_t pp) {
  const Model model = LoadModel(preset, {}).value();
  const PlanRequest request = {.engine = ParseEngine(engine).value(),
                               .gpu = GpuCatalogue::BuiltIn().Find("h200").value(),
                               .tp = tp,
                               .pp = pp,
                               .context = 32768,
                               .concurrency = 50};
  while (state.KeepRunning()) benchmark::DoNotOptimize(Plan(model, request).value().users);
}

BENCHMARK_CAPTURE(TimePlan, dense, "llama-3.1-70b", "vllm", 4, 1);
BENCHMARK_CAPTURE(TimePlan, pipeline, "llama-3.1-405b", "vllm", 8, 4);
BENCHMARK_CAPTURE(TimePlan, experts, "deepseek-v3", "vllm", 8, 1);
BENCHMARK_CAPTURE(TimePlan, sliding, "gpt-oss-120b", "vllm", 2, 1);
BENCHMARK_CAPTURE(TimePlan, hybrid, "qwen3-next-80b-a3b", "vllm", 2, 1);
BENCHMARK_CAPTURE(TimePlan, sglang, "llama-3.1-70b", "sglang", 4, 1);

}  // namespace
}  // namespace blockfit
