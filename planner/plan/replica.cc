#include "planner/plan/replica.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "quant/base/errors.h"
#include "quant/base/status_macros.h"
#include "quant/base/units.h"

namespace blockfit {
namespace {

// Where the measurements stop.
constexpr int64_t kLongestMeasuredContext = 32'768;
constexpr int64_t kLargestMeasuredSplit = 4;
constexpr int64_t kLargestMeasuredGpu = 80 * kGiB;
constexpr int64_t kExtrapolatedBand = 2;

// What vLLM keeps free when it sizes the pool after warm-up.
constexpr int64_t kLeastMargin = kGiB;
constexpr int64_t kLeastAmdMargin = 3 * kGiB;

absl::InlinedVector<std::string_view, 4> UnmeasuredSettings(const Setup& setup) {
  const PlanSettings& settings = setup.settings;
  const EngineProfile& profile = *setup.profile;
  const bool version_measured = !profile.measured_on.empty() &&
                                profile.Covers(settings.engine.version.value_or(profile.from));
  const bool gpus_measured = std::ranges::all_of(setup.gpus(), [&profile](const Gpu& gpu) {
    return std::ranges::count(profile.measured_on, gpu.compute_capability) > 0 &&
           gpu.memory_bytes <= kLargestMeasuredGpu && !gpu.unified_memory;
  });
  const std::pair<bool, std::string_view> gaps[] = {
      {!version_measured, setup.engine() == EngineKind::kVllm ? "this version" : "this engine"},
      {version_measured && !gpus_measured, "this GPU with this version"},
      {settings.tp > kLargestMeasuredSplit, "TP above 4"},
      {settings.pp > kLargestMeasuredSplit, "PP above 4"},
      {settings.expert_parallel, "expert parallelism"},
      {settings.dp_attention > 1, "data-parallel attention"},
      {settings.nodes > 1, "several nodes"},
      {setup.gguf.has_value(), "GGUF weights"},
  };
  absl::InlinedVector<std::string_view, 4> found;
  for (const auto& [applies, what] : gaps) {
    if (applies) found.push_back(what);
  }
  return found;
}

int64_t Share(int64_t bytes, double share) {
  return static_cast<int64_t>(std::ceil(static_cast<double>(bytes) * share));
}

int64_t Corrected(int64_t bytes, int64_t correction) {
  return std::max<int64_t>(bytes + correction, 0);
}

// The overheads that come out of the pool.
int64_t Charged(const EngineProfile& profile, const StageOverheads& overheads) {
  if (profile.sizing == PoolSizing::kStaticFraction) return 0;
  return overheads.activation + overheads.runtime + (profile.charges_graphs ? overheads.graphs : 0);
}

}  // namespace

absl::StatusOr<Replica> Replica::Create(const Setup& setup, const FittedTerms& terms) {
  if (const std::string obstacle = ShardingObstacle(setup, setup.settings.tp); !obstacle.empty()) {
    return BadInput(
        "TP {} is impossible: {}; valid sizes are {}, and pp takes any number of stages",
        setup.settings.tp, obstacle, absl::StrJoin(ShardableSizes(setup), ", "));
  }
  ASSIGN_OR_RETURN(Paging paging, Paging::Create(setup));
  return Replica(setup, terms, std::move(paging));
}

Replica::Replica(const Setup& setup, const FittedTerms& terms, Paging paging)
    : setup_(&setup),
      terms_(&terms),
      paging_(std::move(paging)),
      weights_(setup),
      overheads_(setup, terms, weights_.embedding_bytes()),
      unmeasured_(UnmeasuredSettings(setup)) {
  for (const Gpu& gpu : setup.gpus()) {
    least_free_at_start_ = std::min(least_free_at_start_, FreeAtStart(gpu));
  }
}

int64_t Replica::FreeAtStart(const Gpu& gpu) const {
  return gpu.memory_bytes - overheads_.ContextBytes(gpu) - setup_->request->reserved_bytes;
}

bool Replica::Extrapolates(int64_t context) const {
  return !unmeasured_.empty() || context > kLongestMeasuredContext;
}

std::string Replica::Unmeasured() const {
  auto gaps = unmeasured_;
  if (setup_->settings.context > kLongestMeasuredContext) gaps.push_back("contexts above 32K");
  std::string text;
  for (size_t i = 0; i < gaps.size(); ++i) {
    if (i > 0) text += i + 1 < gaps.size() ? ", " : " or ";
    text += gaps[i];
  }
  return text;
}

Stage Replica::PriceStage(int64_t first_block, int64_t end_block, const Gpu& gpu) const {
  const Corrections& corrections = setup_->request->corrections;
  Stage stage = {
      .gpu = &gpu,
      .first_block = first_block,
      .end_block = end_block,
      .weights = Corrected(weights_.Bytes(first_block, end_block), corrections.weight_bytes),
      .overheads = overheads_.OfStage(end_block - first_block, first_block == 0,
                                      end_block == setup_->inventory->num_blocks(), gpu),
      .page_cost = paging_.CostOf(first_block, end_block)};
  StageOverheads& overheads = stage.overheads;
  overheads.activation = Corrected(overheads.activation, corrections.activation_bytes);
  overheads.runtime = Corrected(overheads.runtime, corrections.runtime_bytes);
  if (!setup_->settings.eager)
    overheads.graphs = Corrected(overheads.graphs, corrections.graph_bytes);

  const EngineProfile& profile = *setup_->profile;
  const int64_t modelled = Charged(profile, overheads) +
                           (profile.sizing == PoolSizing::kProfiled ? 0 : overheads.context);
  stage.measured_band =
      Share(modelled, terms_->overhead_band) + Share(stage.weights, terms_->weight_band);
  stage.weights += setup_->request->extra_weight_bytes;
  return stage;
}

bool Replica::SharesLeastPool() const {
  return setup_->profile->sizing == PoolSizing::kStaticFraction;
}

void Replica::EqualizePools(std::span<Stage> stages) const {
  if (!SharesLeastPool()) return;
  // The utilization moves every stage's pool alike, so any value gives the same differences.
  int64_t least = kMaxGpuBytes;
  int64_t band = 0;
  for (const Stage& stage : stages) {
    least = std::min(least, PoolBytes(stage, 1));
    band = std::max(band, stage.measured_band);
  }
  for (Stage& stage : stages) {
    stage.withheld = PoolBytes(stage, 1) - least;
    stage.measured_band = band;
  }
}

int64_t Replica::Band(const Stage& stage, int64_t context) const {
  return stage.measured_band * (Extrapolates(context) ? kExtrapolatedBand : 1);
}

int64_t Replica::PoolBytes(const Stage& stage, double utilization) const {
  if (const std::optional<int64_t> fixed = setup_->request->cache_bytes) return *fixed;
  const EngineProfile& profile = *setup_->profile;
  const int64_t total = stage.gpu->memory_bytes;
  const int64_t free_at_start = FreeAtStart(*stage.gpu);
  int64_t budget = Share(total, utilization);
  if (profile.sizing == PoolSizing::kStaticFraction) {
    // What stays outside the fraction is a share of the fullest GPU's free memory, on all of them.
    budget = free_at_start - least_free_at_start_ + Share(least_free_at_start_, utilization);
  }
  if (profile.sizing == PoolSizing::kAfterWarmup) {
    const int64_t least = stage.gpu->vendor == GpuVendor::kAmd ? kLeastAmdMargin : kLeastMargin;
    budget = std::min(budget, free_at_start - std::max(least, stage.overheads.activation / 4 * 3));
  }
  return budget - stage.weights - Charged(profile, stage.overheads) - stage.withheld;
}

int64_t Replica::FreeBytes(const Stage& stage, int64_t cache_bytes) const {
  const StageOverheads& overheads = stage.overheads;
  return stage.gpu->memory_bytes - stage.weights - cache_bytes - overheads.activation -
         overheads.runtime - overheads.graphs - overheads.context - setup_->request->reserved_bytes;
}

}  // namespace blockfit
