#include "planner/engine/torch/measured_runs.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "planner/budget/request.h"
#include "planner/engine/engine.h"
#include "planner/engine/profile.h"
#include "planner/engine/setup.h"
#include "planner/hardware/gpu.h"
#include "quant/base/json.h"

namespace blockfit {
namespace {

struct MeasuredRun {
  EngineVersion version;
  std::string gpu;
  int capability = 0;
  int64_t tp = 1;
  int64_t pp = 1;
  std::string source;
};

// Of the engine with that title, oldest first.
const std::vector<MeasuredRun>& RunsOf(std::string_view title) {
  using Runs = std::vector<std::pair<std::string, std::vector<MeasuredRun>>>;
  static const absl::NoDestructor<Runs> kRuns([] {
    const JsonDocument file = EngineData("overheads");
    Runs all;
    const auto engines = file.root()["runs"].Members().value();
    for (const auto& [engine, rows] : engines) {
      std::vector<MeasuredRun>& runs = all.emplace_back(engine, 0).second;
      for (size_t i = 0; i < rows.size(); ++i) {
        const JsonNode row = rows[i];
        runs.push_back({row["version"].Parse(ParseEngineVersion).value(), row["gpu"].Text().value(),
                        static_cast<int>(row["capability"].Int().value()), row["tp"].Int().value(),
                        row["pp"].Int().value(), row["source"].Text().value()});
      }
    }
    return all;
  }());
  return std::ranges::find(*kRuns, title, &Runs::value_type::first)->second;
}

int Doublings(int64_t from, int64_t to) {
  return std::abs(std::bit_width(static_cast<uint64_t>(from)) -
                  std::bit_width(static_cast<uint64_t>(to)));
}

}  // namespace

void NoteMeasuredGpus(std::string_view title, std::span<EngineProfile> profiles) {
  for (EngineProfile& profile : profiles) {
    std::vector<int>& known = profile.measured_on;
    for (const MeasuredRun& run : RunsOf(title)) {
      if (run.capability > 0 && profile.Covers(run.version) &&
          std::ranges::count(known, run.capability) == 0) {
        known.insert(std::ranges::upper_bound(known, run.capability), run.capability);
      }
    }
  }
}

absl::InlinedVector<std::string_view, 4> UnmeasuredSettings(const Setup& setup) {
  const PlanSettings& settings = setup.settings;
  const std::vector<MeasuredRun>& runs = RunsOf(setup.engine->title());
  const auto most = [&runs](int64_t MeasuredRun::* size) {
    return (*std::ranges::max_element(runs, {}, size)).*size;
  };
  const EngineVersion version = settings.engine.version.value_or(setup.profile->from);
  const auto unusual = [](const Gpu& gpu) { return gpu.unified_memory || gpu.share < 1; };
  const std::pair<bool, std::string_view> gaps[] = {
      {setup.profile->from > runs.back().version || version < setup.engine->profiles()[0].from,
       kUnmeasuredVersion},
      {std::ranges::any_of(setup.gpus(), unusual), "this kind of GPU"},
      {settings.tp > most(&MeasuredRun::tp), "so many tensor-parallel ranks"},
      {settings.pp > most(&MeasuredRun::pp), "so many stages"},
      {setup.model->is_estimated(), "this model"},
      {setup.pools, "a pooling model"},
      {setup.gguf.has_value(), "GGUF weights"},
  };
  absl::InlinedVector<std::string_view, 4> found;
  for (const auto& [applies, what] : gaps) {
    if (applies) found.push_back(what);
  }
  return found;
}

std::string NearestMeasuredRun(const Setup& setup) {
  const PlanSettings& settings = setup.settings;
  const EngineVersion version = settings.engine.version.value_or(setup.profile->from);
  // A release, a doubling of ranks and another card count alike; another generation counts more.
  const auto distance = [&](const MeasuredRun& run) {
    return std::abs(int64_t{version.minor} - run.version.minor +
                    100 * (int64_t{version.major} - run.version.major)) +
           Doublings(settings.tp, run.tp) + Doublings(settings.pp, run.pp) +
           (run.gpu == setup.stage_gpu(0).name ? 0 : 1) +
           (run.capability / 10 == setup.compute_capability / 10 ? 0 : 4);
  };
  const MeasuredRun& run = *std::ranges::min_element(RunsOf(setup.engine->title()), {}, distance);
  return absl::StrCat(setup.engine->title(), " ", VersionName(run.version), " on ", run.tp * run.pp,
                      " x ", run.gpu, ", in ", run.source);
}

}  // namespace blockfit
