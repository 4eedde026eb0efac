#include "tools/api/calibrate/report.h"

#include <array>
#include <cmath>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fmt/format.h"
#include "planner/plan/plan.h"
#include "quant/base/names.h"
#include "quant/base/text.h"
#include "quant/base/units.h"
#include "tools/api/plan/json.h"
#include "tools/api/plan/report.h"
#include "tools/api/plan/speed.h"
#include "tools/api/question.h"

namespace blockfit {
namespace {

using Unit = CalibrationTerm::Unit;

constexpr auto kTermTitles = std::to_array<Named<std::string_view>>({
    {"Weights", "weight_bytes"},
    {"Activations", "activation_bytes"},
    {"Runtime", "runtime_bytes"},
    {"CUDA graphs", "graph_bytes"},
    {"Cache", "cache_bytes"},
    {"Cache tokens", "kv_tokens"},
    {"Concurrency", "max_concurrency"},
    {"Time to first token, ms", "ttft_ms"},
    {"Output tokens a second", "output_tokens_per_s"},
    {"Time per token, ms", "tpot_ms"},
});

std::string Title(const CalibrationTerm& row) {
  const std::string_view title = NameOf(kTermTitles, std::string_view(row.term));
  return title.empty() ? absl::StrCat("One block, ", row.term) : std::string(title);
}

bool IsWhole(Unit unit) { return unit == Unit::kBytes || unit == Unit::kTokens; }

std::string Figure(Unit unit, double value) {
  if (!IsWhole(unit)) return fmt::format("{:.2f}", value);
  return unit == Unit::kBytes ? FormatBytes(std::llround(value)) : FormatCount(std::llround(value));
}

std::string Deviation(const CalibrationTerm& row) {
  if (row.observed <= 0) return "";
  return fmt::format("{:+.2f}%", 100 * ((row.predicted / row.observed) - 1));
}

// The last term is the one nearest to what people plan with.
std::string CalibrationSummary(const Calibration& calibration) {
  if (calibration.comparisons.empty()) return "The profile reproduces the logged cache.";
  const CalibrationTerm& row = calibration.comparisons.back();
  return fmt::format("{}: {} predicted, {} {}, {} with the profile.", Title(row),
                     Figure(row.unit, row.predicted), Figure(row.unit, row.observed),
                     calibration.plan ? "logged" : "measured", Figure(row.unit, row.calibrated));
}

}  // namespace

boost::json::object ToJson(const Calibration& calibration) {
  boost::json::object terms;
  for (const CalibrationTerm& row : calibration.comparisons) {
    const auto number = [&row](double value) {
      return !IsWhole(row.unit) ? boost::json::value(value)
                                : boost::json::value(std::llround(value));
    };
    terms[row.term] = {{"predicted", number(row.predicted)},
                       {"observed", number(row.observed)},
                       {"calibrated", number(row.calibrated)}};
  }
  return {{"summary", CalibrationSummary(calibration)},
          {"terms", std::move(terms)},
          {"assumptions", ToJsonArray(calibration.assumptions)},
          {"profile", *ProfileJson(calibration.profile).root().raw()},
          {"plan", calibration.plan ? ToJson(*calibration.plan) : boost::json::value()}};
}

report::Document CalibrationReport(const Model& model, const Calibration& calibration,
                                   const std::string& output) {
  report::Document document{.title = absl::StrCat("Calibration of ", model.name())};
  document.Add(report::Paragraph{CalibrationSummary(calibration)});
  report::Table table{.columns = {{"Term", report::Table::Align::kLeft},
                                  {"Predicted"},
                                  {calibration.plan ? "Logged" : "Measured"},
                                  {"Error"},
                                  {"With the profile"}}};
  for (const CalibrationTerm& row : calibration.comparisons) {
    table.rows.push_back(
        {{Title(row), Figure(row.unit, row.predicted), Figure(row.unit, row.observed),
          Deviation(row), Figure(row.unit, row.calibrated)}});
  }
  document.Add(std::move(table));
  if (!calibration.assumptions.empty()) document.Add(report::List{calibration.assumptions});
  if (calibration.plan && calibration.request) {
    document.Add(report::Heading{"The logged run, with the profile"});
    AddVerdict(*calibration.plan, document);
    AddSpeedTable(*calibration.plan, document);
    AddMemory(*calibration.plan, document);
    AddCapacityChart(
        *calibration.plan,
        CapacityCurve(model, *calibration.request).value_or(std::vector<CapacityPoint>()),
        document);
  }
  document.Add(report::Heading{"Profile"});
  document.Add(report::Paragraph{
      output.empty()
          ? "--output FILE writes this, for `plan --profile FILE`."
          : absl::StrCat("Written. Pass --profile ", ShellQuote(output), " to `plan`.")});
  document.Add(
      report::Code{ToJsonText(*ProfileJson(calibration.profile).root().raw(), /*pretty=*/true)});
  return document;
}

}  // namespace blockfit
