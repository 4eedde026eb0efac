#include "planner/plan/sglang.h"

#include <algorithm>
#include <cmath>

#include "quant/base/units.h"

namespace blockfit {
namespace {

// The number of batch sizes up to `tokens` that prefill graphs are captured for.
int64_t PrefillGraphs(int64_t tokens) {
  // Sizes step evenly within each range.
  constexpr struct {
    int64_t above;
    int64_t through;
    int64_t step;
  } kRanges[] = {{0, 32, 4},      {32, 256, 16},     {256, 512, 32},
                 {512, 1024, 64}, {1024, 4096, 256}, {4096, INT64_MAX, 512}};
  int64_t graphs = 0;
  for (const auto& [above, through, step] : kRanges) {
    graphs += (std::clamp(tokens, above, through) - above) / step;
  }
  return graphs;
}

// What SGLang leaves outside the static fraction, in MiB.
double ReserveMiB(const Setup& setup, double gpu_mib) {
  const PlanSettings& settings = setup.settings;
  const auto graph = static_cast<double>(setup.graph_batch);
  double reserve = 512 +
                   1.5 * static_cast<double>(std::max<int64_t>(
                             settings.max_batched_tokens * settings.dp_attention, 2048)) +
                   2 * graph + 128 * static_cast<double>(settings.tp * settings.pp);
  if (settings.dp_attention > 1) {
    reserve += graph * static_cast<double>(settings.dp_attention) * (graph > 300 ? 4.5 : 3);
  }
  if (setup.profile->prefill_graphs && !settings.eager) {
    const bool latent =
        std::ranges::any_of(setup.inventory->distinct_blocks, [](const BlockInventory& block) {
          return block.attention && block.attention->is_latent();
        });
    reserve += latent ? 1536 : 8 * static_cast<double>(PrefillGraphs(settings.max_batched_tokens));
  }
  return gpu_mib > 60 * 1024 ? std::max(reserve, 10.0 * 1024) : reserve;
}

// A vision tower shrinks the fraction, more so the larger it is than a ViT-L. SGLang compares
// layers x width squared, which the parameters follow.
double TowerFactor(const Setup& setup) {
  constexpr double kVitLargeParameters = 12.0 * 24 * 1024 * 1024;
  for (const TowerInventory& tower : setup.inventory->towers) {
    if (!setup.towers || tower.kind != TowerKind::kVision) continue;
    const double size = static_cast<double>(CountParameters(tower.tensors)) / kVitLargeParameters;
    return 0.95 * std::clamp(1 - 0.1 * (size - 1), 0.8, 1.05);
  }
  return 1;
}

}  // namespace

void ResolveSglangBatches(const BatchDefaults& defaults, Setup& setup) {
  const PlanRequest& request = *setup.request;
  PlanSettings& settings = setup.settings;
  // Its flags count over all attention groups; ours count for each.
  settings.max_batched_tokens = request.max_batched_tokens.value_or(
      std::max<int64_t>(defaults.tokens / settings.dp_attention, 1));
  settings.max_seqs = request.max_seqs.value_or(defaults.sequences);
  setup.graph_batch = settings.tp < 4 ? defaults.graph : defaults.graph_from_tp4;
  if (setup.profile->prefill_graphs && request.max_seqs) setup.graph_batch = *request.max_seqs;

  const double gpu_mib = static_cast<double>(setup.stage_gpu(0).memory_bytes) / kMiB;
  const double fraction = (1 - ReserveMiB(setup, gpu_mib) / gpu_mib) * TowerFactor(setup);
  settings.utilization =
      request.utilization.value_or(std::max(std::round(fraction * 1000), 1.0) / 1000);
}

}  // namespace blockfit
