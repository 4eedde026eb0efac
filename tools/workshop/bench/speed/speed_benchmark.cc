// A plan with its speed, a priced search, and a simulation.

#include <sys/resource.h>

#include <cstdint>
#include <string_view>

#include "benchmark/benchmark.h"
#include "planner/hardware/catalogue.h"
#include "planner/plan/plan.h"
#include "planner/search/search.h"
#include "planner/simulate/simulate.h"
#include "planner/workload/traffic.h"
#include "tests/support/catalogue.h"

namespace blockfit {
namespace {

enum class Load : uint8_t { kMemoryOnly, kUsers, kRate };

// At a rate, prompts have a long tail and a percentile has a limit.
PlanRequest RequestFor(Load load) {
  PlanRequest request = {.gpu = CatalogueGpu("h200")};
  if (load == Load::kRate) {
    request.traffic = {Lengths::Parse("p50=2k,p99=30k").value(), Lengths(400), 5};
    request.limits = {{Latency::kFirstToken, 5, 0.99}, {Latency::kPerToken, 0.05}};
    return request;
  }
  request.concurrency = 50;
  request.context = 32'768;
  if (load == Load::kUsers) {
    request.traffic = {Lengths(2000), Lengths(400)};
    request.limits = {{Latency::kPerToken, 0.05}};
  }
  return request;
}

void TimePlan(benchmark::State& state, std::string_view preset, Load load) {
  const Model model = PresetModel(preset);
  PlanRequest request = RequestFor(load);
  request.tp = 8;
  while (state.KeepRunning()) benchmark::DoNotOptimize(Plan(model, request).value().users);
}

void TimeSearch(benchmark::State& state, std::string_view preset, Load load) {
  const Model model = PresetModel(preset);
  SearchRequest request = {.workload = RequestFor(load)};
  for (const Gpu& gpu : GpuCatalogue::BuiltIn().All())
    request.candidates.push_back({gpu, gpu.rates.memory_bytes / 1e12});
  while (state.KeepRunning()) benchmark::DoNotOptimize(Search(model, request).value().best());
}

void TimeSimulation(benchmark::State& state, std::string_view preset, int64_t tp, double rate) {
  PlanRequest request = RequestFor(Load::kRate);
  request.tp = tp;
  request.traffic->rate = rate;
  const PlanResult plan = Plan(PresetModel(preset), request).value();
  const RequestSource source =
      DrawRequests(*request.traffic, plan.settings.context, state.range(), 1);
  while (state.KeepRunning()) {
    state.counters["peak_running"] = Simulate(plan, request, source)->timeline.Whole().running;
  }
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  state.counters["process_peak_KiB"] = usage.ru_maxrss;
}

void InTwoSizes(benchmark::Benchmark* timed) {
  timed->Arg(10'000)->Arg(1'000'000)->Iterations(1)->Unit(benchmark::kMillisecond);
}

// These come first, so that nothing else has set the process's peak.
BENCHMARK_CAPTURE(TimeSimulation, steady, "llama-3.1-70b", 8, 4)->Apply(InTwoSizes);
BENCHMARK_CAPTURE(TimeSimulation, overrun, "llama-3.1-70b", 2, 50)->Apply(InTwoSizes);
BENCHMARK_CAPTURE(TimeSimulation, sliding, "gpt-oss-120b", 2, 5)->Apply(InTwoSizes);

BENCHMARK_CAPTURE(TimePlan, dense_memory_only, "llama-3.1-70b", Load::kMemoryOnly);
BENCHMARK_CAPTURE(TimePlan, dense_users, "llama-3.1-70b", Load::kUsers);
BENCHMARK_CAPTURE(TimePlan, dense_rate, "llama-3.1-70b", Load::kRate);
BENCHMARK_CAPTURE(TimePlan, experts_users, "deepseek-v3", Load::kUsers);
BENCHMARK_CAPTURE(TimePlan, experts_rate, "deepseek-v3", Load::kRate);

BENCHMARK_CAPTURE(TimeSearch, small_rate, "llama-3.1-8b", Load::kRate);
BENCHMARK_CAPTURE(TimeSearch, dense_users, "llama-3.1-70b", Load::kUsers);
BENCHMARK_CAPTURE(TimeSearch, dense_rate, "llama-3.1-70b", Load::kRate);
BENCHMARK_CAPTURE(TimeSearch, experts_rate, "deepseek-v3", Load::kRate);

}  // namespace
}  // namespace blockfit
