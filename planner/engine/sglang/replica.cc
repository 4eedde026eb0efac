// SGLang gives a static fraction of the free memory to the weights and the cache. All overheads
// must fit in the rest.

#include "planner/engine/torch/replica.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "planner/engine/sglang/parts.h"
#include "planner/engine/torch/sharding.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"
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
double ReserveMiB(const Setup& setup, const SglangRules& rules, double gpu_mib) {
  const PlanSettings& settings = setup.settings;
  const auto graph = static_cast<double>(SglangGraphBatch(setup, rules));
  double reserve = 512 +
                   1.5 * static_cast<double>(std::max<int64_t>(
                             settings.max_batched_tokens * settings.dp_attention, 2048)) +
                   2 * graph + 128 * static_cast<double>(settings.tp * settings.pp);
  if (settings.dp_attention > 1) {
    reserve += graph * static_cast<double>(settings.dp_attention) * (graph > 300 ? 4.5 : 3);
  }
  if (rules.prefill_graphs && !settings.eager) {
    const bool latent = AnyAttention(setup, &AttentionGeometry::is_latent);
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

class SglangReplica final : public TorchReplica {
 public:
  // It runs no trial at its sequence limit, so the sampler's peak is that of the graph batch.
  SglangReplica(const Setup& setup, const SglangRules& rules, int64_t graph_batch,
                std::unique_ptr<Paging> paging)
      : TorchReplica(setup, rules, {.shares_least_pool = true, .shortens_requests = true},
                     {.graph_batch = graph_batch,
                      .sampled_sequences = std::min(setup.settings.max_seqs, graph_batch)},
                     {.budgets_from_free_memory = true}),
        rules_(rules),
        paging_(std::move(paging)),
        scale_(FractionScale(setup, setup.settings.context)) {
    for (const Gpu& gpu : setup.gpus()) least_free_ = std::min(least_free_, FreeAtStart(gpu));
  }

  const Paging& paging() const override { return *paging_; }

  double UtilizationAt(int64_t context) const override {
    return setup().settings.utilization * (FractionScale(setup(), context) / scale_);
  }

  void Explain(std::span<const Stage> stages, PlanResult& result) const override {
    result.assumptions = Assumptions(stages);
    if (scale_ < 1) {
      result.assumptions.emplace_back(
          "With AITER and more than 8,192 tokens, SGLang uses 85% of the static fraction.");
    }
    result.launch = SglangCommand(setup(), rules_);
  }

 private:
  // What stays outside the fraction is a share of the fullest GPU's free memory, on all of them.
  int64_t BudgetBytes(const Stage& stage, double utilization) const override {
    return FreeAtStart(*stage.gpu) - least_free_ + Share(least_free_, utilization * scale_);
  }

  const SglangRules& rules_;
  std::unique_ptr<Paging> paging_;
  double scale_;
  int64_t least_free_ = kMaxGpuBytes;
};

}  // namespace

int64_t SglangGraphBatch(const Setup& setup, const SglangRules& rules) {
  if (setup.features().graph_batch) return *setup.features().graph_batch;
  if (rules.prefill_graphs && setup.request->max_seqs) return *setup.request->max_seqs;
  const BatchDefaults& defaults = rules.BatchesFor(setup.stage_gpu(0));
  return setup.settings.tp < 4 ? defaults.graph : defaults.graph_from_tp4;
}

double FractionScale(const Setup& setup, int64_t context) {
  const std::string& backend = setup.features().attention_backend;
  const bool aiter =
      backend == "aiter" || (backend.empty() && setup.stage_gpu(0).vendor == GpuVendor::kAmd);
  return aiter && context > kAiterContext ? kAiterScale : 1;
}

double StaticFraction(const Setup& setup, const SglangRules& rules) {
  if (const std::vector<double>& fixed = rules.fractions_by_tp; !fixed.empty()) {
    const size_t doublings = std::bit_width(static_cast<uint64_t>(setup.settings.tp)) - 1;
    return fixed[std::min(doublings, fixed.size() - 1)];
  }
  const double gpu_mib = static_cast<double>(setup.stage_gpu(0).memory_bytes) / kMiB;
  const bool idle = std::ranges::count(rules.idle_tower_types, setup.inventory->model_type) > 0;
  const double fraction =
      (1 - ReserveMiB(setup, rules, gpu_mib) / gpu_mib) * (idle ? 1 : TowerFactor(setup));
  return std::max(std::round(fraction * 1000), 1.0) / 1000;
}

absl::StatusOr<std::unique_ptr<Replica>> CreateSglangReplica(const Setup& setup,
                                                             const SglangRules& rules) {
  RETURN_IF_ERROR(CheckShardable(setup, rules));
  ASSIGN_OR_RETURN(std::unique_ptr<Paging> paging, CreateSglangPaging(setup, rules));
  return std::make_unique<SglangReplica>(setup, rules, SglangGraphBatch(setup, rules),
                                         std::move(paging));
}

}  // namespace blockfit
