// Search, placement, fleet packing and the ledger, beside one plan and one lock for scale.

#include <array>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "benchmark/benchmark.h"
#include "planner/fleet/fleet.h"
#include "planner/hardware/catalogue.h"
#include "planner/hardware/gpu.h"
#include "planner/ledger/ledger.h"
#include "planner/model/model.h"
#include "planner/place/place.h"
#include "planner/plan/plan.h"
#include "planner/plan/request.h"
#include "planner/search/search.h"
#include "quant/base/units.h"
#include "tests/support/catalogue.h"

namespace blockfit {
namespace {

void OnePlan(benchmark::State& state) {
  const Model model = PresetModel("llama-3.1-70b");
  const PlanRequest request{.gpu = CatalogueGpu("h100"), .gpus = 4, .context = 32'768};
  while (state.KeepRunning()) benchmark::DoNotOptimize(Plan(model, request).value().users);
}
BENCHMARK(OnePlan)->Unit(benchmark::kMicrosecond);

void SearchCatalogue(benchmark::State& state, std::string_view preset, int64_t concurrency) {
  const Model model = PresetModel(preset);
  SearchRequest request{.workload = {.context = 32'768, .concurrency = concurrency}};
  for (const Gpu& gpu : GpuCatalogue::BuiltIn().All()) request.candidates.push_back({.gpu = gpu});
  while (state.KeepRunning())
    state.counters["results"] = static_cast<double>(Search(model, request).value().results.size());
}
BENCHMARK_CAPTURE(SearchCatalogue, llama_8b_10_users, "llama-3.1-8b", 10)
    ->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(SearchCatalogue, llama_70b_50_users, "llama-3.1-70b", 50)
    ->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(SearchCatalogue, llama_405b_50_users, "llama-3.1-405b", 50)
    ->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(SearchCatalogue, deepseek_v3_200_users, "deepseek-v3", 200)
    ->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(SearchCatalogue, llama_70b_1000_users, "llama-3.1-70b", 1000)
    ->Unit(benchmark::kMillisecond);

// No two of the GPUs are alike.
void Place126BlocksOn64Gpus(benchmark::State& state, EngineKind engine) {
  const Model model = PresetModel("llama-3.1-405b");
  PlaceRequest request{.workload = {.engine = {engine}, .context = 32'768}};
  for (int64_t gpu = 0; gpu < 64; ++gpu)
    request.gpus.push_back({.memory_bytes = (40 + (gpu * 37 % 64)) * kGiB});
  while (state.KeepRunning())
    state.counters["users"] = static_cast<double>(Place(model, request).value().plan.users);
}
BENCHMARK_CAPTURE(Place126BlocksOn64Gpus, vllm, EngineKind::kVllm)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(Place126BlocksOn64Gpus, sglang, EngineKind::kSglang)
    ->Unit(benchmark::kMillisecond);

// 100 models on 10,000 GPUs of eight kinds. The argument is the replicas of each model.
void PackFleetOf10000(benchmark::State& state) {
  constexpr std::array kGpus = {"h100", "a100-80gb", "l40s", "h200",
                                "l4",   "a10g",      "b200", "a100-40gb"};
  constexpr std::array kPresets = {"llama-3.1-8b", "llama-3.1-70b", "qwen3-32b",     "gpt-oss-120b",
                                   "deepseek-v3",  "mixtral-8x7b",  "llama-3.1-405b"};
  FleetRequest request;
  for (size_t node = 0; node < 1250; ++node) {
    request.nodes.push_back(
        {absl::StrCat("node", node), std::vector(8, CatalogueGpu(kGpus.at(node % kGpus.size())))});
  }
  for (size_t model = 0; model < 100; ++model) {
    request.models.push_back({.name = absl::StrCat("model", model),
                              .model = PresetModel(kPresets.at(model % kPresets.size())),
                              .workload = {.context = int64_t{4096} << (model % 4),
                                           .concurrency = static_cast<int64_t>(4 + (model % 29))},
                              .replicas = state.range(0)});
  }
  while (state.KeepRunning()) {
    const FleetResult fleet = PackFleet(request).value();
    int64_t used = 0;
    for (const FleetPool& pool : fleet.pools) used += pool.used;
    state.counters["gpus_used"] = static_cast<double>(used);
    state.counters["models_short"] = static_cast<double>(fleet.shortfalls.size());
  }
}
BENCHMARK(PackFleetOf10000)->Arg(16)->Arg(40)->Unit(benchmark::kMillisecond);

void TwoLocks(benchmark::State& state) {
  // The C library skips atomic instructions until a process has had a second thread.
  std::jthread([] {}).join();
  std::mutex mutex;
  while (state.KeepRunning()) {
    for (int lock = 0; lock < 2; ++lock) {
      const std::scoped_lock held(mutex);
      benchmark::ClobberMemory();
    }
  }
}
BENCHMARK(TwoLocks);

void AdmitAndRelease(benchmark::State& state, std::string_view preset) {
  std::jthread([] {}).join();
  const PlanRequest request{.gpu = CatalogueGpu("h200"), .gpus = 2, .context = 32'768};
  const auto ledger = Ledger::Create(Plan(PresetModel(preset), request).value()).value();
  int64_t tokens = 0;
  while (state.KeepRunning()) {
    tokens = (tokens + 997) % 32'768;
    if (ledger->Release(ledger->Admit(tokens + 1).ticket) != LedgerOutcome::kOk)
      state.SkipWithError("not admitted");
  }
}
BENCHMARK_CAPTURE(AdmitAndRelease, full, "llama-3.1-8b");
BENCHMARK_CAPTURE(AdmitAndRelease, sliding, "gpt-oss-20b");
BENCHMARK_CAPTURE(AdmitAndRelease, recurrent, "qwen3-next-80b-a3b");

}  // namespace
}  // namespace blockfit
