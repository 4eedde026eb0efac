// Fits the planner's overhead terms to published vLLM start-ups, rewrites
// configs/engines/overheads.json, and prints the tables of docs/accuracy.md and
// docs/calibration.md.
//
//   ./bazelw run //tools/workshop/fit -- RUNS_FOLDER

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "fmt/format.h"
#include "quant/base/file.h"
#include "quant/base/status_macros.h"
#include "quant/base/units.h"
#include "tools/workshop/fit/fit.h"
#include "tools/workshop/fit/gains.h"

namespace blockfit {
namespace {

constexpr size_t kWorstShown = 10;

// "mean / median / worst", in percent.
template <typename Item, typename Error>
std::string Errors(std::span<const Item> items, Error Item::* error) {
  std::vector<double> sizes;
  double sum = 0;
  for (const Item& item : items) {
    if (const std::optional<double> value = item.*error)
      sum += sizes.emplace_back(100 * std::abs(*value));
  }
  if (sizes.empty()) return "none";
  std::ranges::sort(sizes);
  return fmt::format("{:.2f}% / {:.2f}% / {:.1f}%", sum / static_cast<double>(sizes.size()),
                     sizes[sizes.size() / 2], sizes.back());
}

void PrintScore(std::string_view name, std::span<const Miss> misses) {
  const auto count = [misses](const auto& holds) { return std::ranges::count_if(misses, holds); };
  const auto verdicts = [&count](bool started, Verdict verdict) {
    return count([=](const Miss& miss) {
      return miss.run->started == started && miss.plan.verdict == verdict;
    });
  };
  const auto covered = count([](const Miss& miss) {
    const RankBudget& rank = miss.plan.ranks[static_cast<size_t>(miss.plan.tightest_rank)];
    const auto pool = static_cast<double>(rank.cache_bytes);
    return pool - pool / (1 + miss.concurrency.value_or(0)) <= static_cast<double>(rank.band_bytes);
  });
  fmt::println("| {} | {} | {} | {} of {} | {} / {} / {} | {} / {} / {} |", name,
               Errors(misses, &Miss::concurrency), Errors(misses, &Miss::weights), covered,
               misses.size(), verdicts(true, Verdict::kFits), verdicts(true, Verdict::kTight),
               verdicts(true, Verdict::kNo), verdicts(false, Verdict::kFits),
               verdicts(false, Verdict::kTight), verdicts(false, Verdict::kNo));
}

void PrintScoreboard(Fit fit, const Fit& by_series) {
  fmt::println("| Terms | Concurrency | Weights | Above the band's bad end | Started | Failed |");
  fmt::println("|---|---|---|---|---|---|");
  PrintScore("Fitted to all runs", fit.fitted);
  PrintScore("Family left out", fit.held_out);
  PrintScore("Series left out", by_series.held_out);
  fmt::println(
      "\n| Worst with its family left out | Concurrency | Overheads missed |\n|---|---|---|");
  std::ranges::sort(fit.held_out, {},
                    [](const Miss& miss) { return -std::abs(miss.concurrency.value_or(0)); });
  for (const Miss& miss :
       std::span(fit.held_out).first(std::min(kWorstShown, fit.held_out.size()))) {
    fmt::println("| {} | {:+.1f}% | {:+.2f} GiB |", miss.run->id,
                 100 * miss.concurrency.value_or(0), miss.overhead_gib);
  }
}

void PrintGains(std::span<const Gain> gains) {
  std::map<std::string, std::vector<Gain>> groups;
  for (const Gain& gain : gains) {
    const PlanRequest& source = gain.calibrated_on->request;
    const PlanRequest& target = gain.planned->request;
    const bool alike = source.tp == target.tp && source.pp == target.pp &&
                       source.kv_dtype == target.kv_dtype && source.dtype == target.dtype &&
                       source.quant == target.quant;
    groups[fmt::format("{} | {}", EngineName(target.engine), alike ? "same" : "other")].push_back(
        gain);
  }
  fmt::println("\n| Version | Layout and precision | Pairs | Before | After |");
  fmt::println("|---|---|---|---|---|");
  const auto print = [](std::string_view name, std::span<const Gain> group) {
    fmt::println("| {} | {} | {} | {} |", name, group.size(), Errors(group, &Gain::before),
                 Errors(group, &Gain::after));
  };
  for (const auto& [name, group] : groups) print(name, group);
  print("All | any", gains);
}

std::string TermsFile(const FittedTerms& terms) {
  std::vector<std::string> lines;
  const auto add = [&](const FittedTerm& term) {
    lines.push_back(fmt::format("    \"{}\": {:.4g}", term.name, terms.*term.value));
  };
  std::ranges::for_each(kOverheadTerms, add);
  std::ranges::for_each(kBandTerms, add);
  return fmt::format("{{\n  \"version\": 1,\n  \"terms\": {{\n{}\n  }}\n}}\n",
                     absl::StrJoin(lines, ",\n"));
}

// A series is a family's leading letters, such as all of Qwen.
std::vector<LoggedRun> BySeries(std::vector<LoggedRun> runs) {
  for (LoggedRun& run : runs)
    run.family.erase(std::ranges::find_if_not(run.family, absl::ascii_isalpha), run.family.end());
  return runs;
}

// `bazel run` starts in a tree of its own, and says where the user is in variables.
std::filesystem::path Under(const char* variable, const std::string& path) {
  const char* const folder = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): one thread
  return std::filesystem::path(folder == nullptr ? "" : folder) / path;
}

absl::Status FitFolder(const std::string& folder) {
  ASSIGN_OR_RETURN(const std::vector<LoggedRun> runs,
                   ReadRuns(Under("BUILD_WORKING_DIRECTORY", folder)));
  const std::vector<LoggedRun> series = BySeries(runs);
  ASSIGN_OR_RETURN(const Fit fit, FitAndValidate(runs));
  ASSIGN_OR_RETURN(const Fit by_series, FitAndValidate(series));
  RETURN_IF_ERROR(WriteFile(Under("BUILD_WORKSPACE_DIRECTORY", "configs/engines/overheads.json"),
                            TermsFile(fit.terms)));
  PrintScoreboard(fit, by_series);
  ASSIGN_OR_RETURN(const std::vector<Gain> gains, CalibrationGains(runs));
  PrintGains(gains);
  return absl::OkStatus();
}

}  // namespace
}  // namespace blockfit

int main(int argc, char** argv) {
  const absl::Status status = argc == 2 ? blockfit::FitFolder(argv[1])
                                        : absl::InvalidArgumentError("usage: fit RUNS_FOLDER");
  if (!status.ok()) fmt::println(stderr, "fit: {}", status.message());
  return status.ok() ? 0 : 2;
}
