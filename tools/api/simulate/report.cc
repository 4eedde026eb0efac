#include "tools/api/simulate/report.h"

#include <array>
#include <cmath>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "boost/json.hpp"
#include "fmt/format.h"
#include "planner/plan/result.h"
#include "planner/simulate/tallies.h"
#include "planner/speed/constants.h"
#include "planner/workload/traffic.h"
#include "quant/base/units.h"
#include "tools/api/plan/json.h"
#include "tools/api/plan/report.h"
#include "tools/report/document.h"

namespace blockfit {
namespace {

struct TimedFigure {
  std::string_view key;
  std::string_view label;
  TimeTally Simulation::* tally;
};

constexpr auto kTimedFigures = std::to_array<TimedFigure>({
    {"ttft_ms", "Time to first token", &Simulation::first_token},
    {"tpot_ms", "Time per token", &Simulation::per_token},
    {"request_ms", "Whole request", &Simulation::whole_request},
});

std::array<std::pair<std::string_view, double>, 5> Statistics(const TimeTally& tally) {
  return {{{"mean", tally.mean()},
           {"p50", tally.Percentile(0.5)},
           {"p90", tally.Percentile(0.9)},
           {"p99", tally.Percentile(0.99)},
           {"max", tally.most()}}};
}

double PerSecond(int64_t count, const Simulation& run) {
  return run.seconds > 0 ? static_cast<double>(count) / run.seconds : 0;
}

double Percent(int64_t part, int64_t whole) {
  return whole > 0 ? 100 * static_cast<double>(part) / static_cast<double>(whole) : 0;
}

}  // namespace

std::string SimulatedRun::Summary() const {
  const Simulation& run = simulation;
  const auto whole = run.timeline.Whole();
  return fmt::format("{} in {}, at {} output tokens a second. The cache peaks at {:.0f}%, with {}.",
                     FormatCount(run.requests, "request"), FormatSeconds(run.seconds),
                     FormatCount(std::llround(PerSecond(run.output_tokens, run))),
                     Percent(whole.pages, run.pages), FormatCount(whole.preemptions, "preemption"));
}

std::string SimulatedRun::Failure() const {
  if (simulation.rejected > 0) {
    return fmt::format("The engine refuses {} as longer than the context of {} tokens.",
                       FormatCount(simulation.rejected, "request"),
                       FormatCount(plan.settings.context));
  }
  for (const JudgedLimit& judged : plan.speed->limits) {
    const LatencyLimit& limit = judged.limit;
    const TimeTally& tally =
        limit.latency == Latency::kFirstToken ? simulation.first_token : simulation.per_token;
    const double seconds = limit.percentile ? tally.Percentile(*limit.percentile) : tally.mean();
    if (seconds <= limit.seconds) continue;
    return fmt::format("The {} is {}, and the limit is {}.", LimitLabel(limit),
                       FormatSeconds(seconds), FormatSeconds(limit.seconds));
  }
  return doubt;
}

boost::json::array SimulatedRun::Timeline() const {
  boost::json::array spans;
  for (const auto& [pages, running, preemptions] : simulation.timeline.spans()) {
    spans.push_back(boost::json::object{
        {"from_s", static_cast<double>(spans.size()) * simulation.timeline.span_seconds()},
        {"pages", pages},
        {"running", running},
        {"preemptions", preemptions}});
  }
  return spans;
}

boost::json::object SimulatedRun::Json() const {
  const Simulation& run = simulation;
  const auto whole = run.timeline.Whole();
  boost::json::object json = {{"summary", Summary()},
                              {"requests", run.requests},
                              {"rejected", run.rejected},
                              {"preemptions", whole.preemptions},
                              {"seconds", run.seconds},
                              {"steps", run.steps},
                              {"requests_per_s", PerSecond(run.requests, run)},
                              {"output_tokens_per_s", PerSecond(run.output_tokens, run)},
                              {"input_tokens", run.input_tokens},
                              {"cached_tokens", run.cached_tokens},
                              {"pages", run.pages},
                              {"peak_pages", whole.pages},
                              {"peak_running", whole.running}};
  for (const TimedFigure& figure : kTimedFigures) {
    boost::json::object& statistics = json[figure.key].emplace_object();
    for (const auto& [name, seconds] : Statistics(run.*figure.tally))
      statistics[name] = 1e3 * seconds;
  }
  json["timeline"] = Timeline();
  json["plan"] = ToJson(plan);
  return json;
}

report::Document SimulatedRun::Report() const {
  const Simulation& run = simulation;
  report::Document document = {.title = absl::StrCat("Simulation of ", model_name)};
  const bool preempts = run.timeline.Whole().preemptions > 0;
  document.Add(
      report::Paragraph{Summary(), preempts ? report::Tone::kWarning : report::Tone::kGood});
  if (std::string failure = Failure(); !failure.empty())
    document.Add(report::Paragraph{std::move(failure), report::Tone::kBad});
  document.Add(report::Paragraph{SetupLine(plan), report::Tone::kMuted});

  report::Table times = {
      .columns = {
          {"", report::Table::Align::kLeft}, {"Mean"}, {"p50"}, {"p90"}, {"p99"}, {"Most"}}};
  for (const TimedFigure& figure : kTimedFigures) {
    std::vector<std::string>& cells = times.rows.emplace_back().cells;
    cells.emplace_back(figure.label);
    for (const auto& statistic : Statistics(run.*figure.tally))
      cells.push_back(FormatSeconds(statistic.second));
  }
  document.Add(std::move(times));
  document.Add(report::Paragraph{fmt::format(
      "The prefix cache had {:.0f}% of the prompts' tokens. Steps take the speed model's expected "
      "time, and real ones may take {:.0f}% longer; `plan` gives the band.",
      Percent(run.cached_tokens, run.input_tokens),
      100 * (SpeedConstants::BuiltIn().step_band - 1))});

  report::Table cache = {
      .columns = {
          {"From"}, {"Cache"}, {"", report::Table::Align::kLeft}, {"Running"}, {"Preemptions"}}};
  for (const auto& [pages, running, preemptions] : run.timeline.spans()) {
    const double used = Percent(pages, run.pages);
    std::string bar;
    for (int cell = 0; cell < 20; ++cell) bar += 5 * cell + 2.5 <= used ? "█" : "·";
    cache.rows.push_back(
        {{FormatSeconds(static_cast<double>(cache.rows.size()) * run.timeline.span_seconds()),
          fmt::format("{:.0f}%", used), std::move(bar), FormatCount(running),
          FormatCount(preemptions)}});
  }
  document.Add(report::Heading{"The fullest replica over time"});
  document.Add(std::move(cache));
  AddAssumptions(plan, document);
  return document;
}

}  // namespace blockfit
