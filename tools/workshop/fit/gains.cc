#include "tools/workshop/fit/gains.h"

#include <cmath>
#include <cstdint>
#include <optional>

#include "planner/calibrate/calibrate.h"
#include "planner/calibrate/profile.h"
#include "planner/calibrate/startup_log.h"
#include "planner/plan/plan.h"
#include "quant/base/errors.h"
#include "quant/base/status_macros.h"
#include "quant/base/units.h"

namespace blockfit {
namespace {

std::optional<int64_t> Bytes(std::optional<double> gib) {
  if (!gib) return std::nullopt;
  return std::llround(*gib * kGiB);
}

// The settings are in the run's request, so its log needs only the figures.
StartupLog LogOf(const LoggedRun& run) {
  const Observed& seen = run.observed;
  StartupLog log;
  log.stages[run.request.pp.value_or(1) > 1 ? 0 : StartupLog::kUnnamedStage] = {
      .weight_bytes = Bytes(seen.weights),
      .cache_bytes = Bytes(seen.pool),
      .activation_bytes = Bytes(seen.activation),
      .runtime_bytes = Bytes(seen.runtime),
      .graph_bytes = Bytes(seen.graphs)};
  log.max_concurrency = seen.concurrency;
  return log;
}

bool Comparable(const LoggedRun& a, const LoggedRun& b) {
  const auto plain = [](const LoggedRun& run) {
    return !run.request.features.speculation && run.request.features.allowances.empty();
  };
  return &a != &b && plain(a) && plain(b) && a.source == b.source &&
         a.model.name() == b.model.name() && a.request.gpu.name == b.request.gpu.name &&
         a.request.engine.version == b.request.engine.version;
}

absl::StatusOr<Gain> GainOf(const LoggedRun& source, const LoggedRun& target, double logged) {
  ASSIGN_OR_RETURN(const Calibration calibration,
                   Calibrate(source.model, LogOf(source), source.request));
  PlanRequest request = target.request;
  ASSIGN_OR_RETURN(const PlanResult before, Plan(target.model, request));
  RETURN_IF_ERROR(ApplyProfile(calibration.profile, target.model, request));
  ASSIGN_OR_RETURN(const PlanResult after, Plan(target.model, request));
  return Gain{.calibrated_on = &source,
              .planned = &target,
              .before = before.max_concurrency / logged - 1,
              .after = after.max_concurrency / logged - 1};
}

}  // namespace

absl::StatusOr<std::vector<Gain>> CalibrationGains(std::span<const LoggedRun> runs) {
  std::vector<Gain> gains;
  for (const LoggedRun& source : runs) {
    if (!source.observed.pool && !source.observed.concurrency) continue;
    for (const LoggedRun& target : runs) {
      if (!Comparable(source, target) || !target.observed.concurrency) continue;
      const absl::StatusOr<Gain> gain = GainOf(source, target, *target.observed.concurrency);
      if (!gain.ok()) return WithContext(source.id, gain.status());
      gains.push_back(*gain);
    }
  }
  return gains;
}

}  // namespace blockfit
