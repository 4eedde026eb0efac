#include "planner/calibrate/benchmark.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "fmt/format.h"
#include "planner/calibrate/calibrate.h"
#include "planner/calibrate/logged_model.h"
#include "planner/calibrate/profile.h"
#include "planner/hardware/gpu.h"
#include "planner/model/model.h"
#include "planner/plan/plan.h"
#include "planner/plan/request.h"
#include "planner/plan/result.h"
#include "planner/workload/traffic.h"
#include "quant/base/errors.h"
#include "quant/base/json.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"
#include "quant/base/units.h"

namespace blockfit {
namespace {

constexpr std::string_view kTableTitle = "Serving Benchmark Result";
constexpr size_t kMostRuns = 1000;

// A figure is 0 where the results lack it, or have "inf".
struct BenchmarkRun {
  double requests = 0;
  double input_tokens = 0;  // Of all requests.
  double output_tokens = 0;
  double users = 0;
  double rate = 0;
  double tokens_per_second = 0;
  double ttft_ms = 0;
  double tpot_ms = 0;
  double gap_ms = 0;  // Between tokens, which is all that some versions of SGLang give.
  std::string backend;
  std::string model;
};

struct BenchmarkField {
  double BenchmarkRun::* figure;
  std::string_view key;
  std::string_view label;
};

constexpr auto kBenchmarkFields = std::to_array<BenchmarkField>({
    {&BenchmarkRun::requests, "completed", "Successful requests:"},
    {&BenchmarkRun::input_tokens, "total_input_tokens", "Total input tokens:"},
    {&BenchmarkRun::output_tokens, "total_output_tokens", "Total generated tokens:"},
    {&BenchmarkRun::users, "max_concurrency", "Maximum request concurrency:"},
    {&BenchmarkRun::users, "max_concurrency", "Max request concurrency:"},
    {&BenchmarkRun::rate, "request_rate", "Request rate configured (RPS):"},
    {&BenchmarkRun::rate, "request_rate", "Traffic request rate:"},
    {&BenchmarkRun::tokens_per_second, "output_throughput", "Output token throughput (tok/s):"},
    {&BenchmarkRun::ttft_ms, "mean_ttft_ms", "Mean TTFT (ms):"},
    {&BenchmarkRun::tpot_ms, "mean_tpot_ms", "Mean TPOT (ms):"},
    {&BenchmarkRun::gap_ms, "mean_itl_ms", "Mean ITL (ms):"},
});

double FigureOf(std::string_view text) {
  double figure = 0;
  return absl::SimpleAtod(text, &figure) && figure > 0 && figure < 1e15 ? figure : 0;
}

// Older versions of vLLM print the load only before the table.
std::vector<BenchmarkRun> ReadTables(std::string_view text) {
  std::vector<BenchmarkRun> runs;
  BenchmarkRun next;
  bool in_table = false;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    if (absl::StrContains(line, kTableTitle)) {
      runs.push_back(std::exchange(next, {}));
      in_table = true;
    } else if (absl::StrContains(line, "==========")) {
      in_table = false;
    }
    BenchmarkRun& run = in_table ? runs.back() : next;
    const auto after = [line](std::string_view label) {
      return absl::StripAsciiWhitespace(line.substr(line.find(label) + label.size()));
    };
    if (absl::StrContains(line, "Backend:")) run.backend = after("Backend:");
    for (const BenchmarkField& field : kBenchmarkFields) {
      if (absl::StrContains(line, field.label)) run.*field.figure = FigureOf(after(field.label));
    }
  }
  return runs;
}

void AddJsonRuns(const JsonNode& node, std::vector<BenchmarkRun>& runs) {
  if (node.is_array()) {
    for (size_t i = 0; i < node.size(); ++i) AddJsonRuns(node[i], runs);
    return;
  }
  BenchmarkRun& run = runs.emplace_back();
  run.backend = node["backend"].Text().value_or("");
  run.model = node["model_id"].Text().value_or("");
  for (const BenchmarkField& field : kBenchmarkFields)
    run.*field.figure = FigureOf(node[field.key].Text().value_or(""));
}

absl::StatusOr<std::vector<BenchmarkRun>> ReadBenchmarkRuns(const NamedText& file) {
  std::vector<BenchmarkRun> runs;
  if (const auto whole = JsonDocument::Parse(file.text, file.name); whole.ok()) {
    AddJsonRuns(whole->root(), runs);
  } else if (absl::StrContains(file.text, kTableTitle)) {
    runs = ReadTables(file.text);
  } else {
    for (const std::string_view line : absl::StrSplit(file.text, '\n', absl::SkipWhitespace())) {
      ASSIGN_OR_RETURN(const JsonDocument json, JsonDocument::Parse(line, file.name));
      AddJsonRuns(json.root(), runs);
    }
  }
  if (runs.empty() || runs.size() > kMostRuns) {
    return BadInput("{} must have from 1 to {} runs", file.name, FormatCount(kMostRuns));
  }
  for (BenchmarkRun& run : runs) {
    if (run.tpot_ms == 0) run.tpot_ms = run.gap_ms;
    for (const BenchmarkField& field : kBenchmarkFields) {
      const bool optional = field.figure == &BenchmarkRun::users ||
                            field.figure == &BenchmarkRun::rate ||
                            field.figure == &BenchmarkRun::gap_ms;
      if (optional || run.*field.figure > 0) continue;
      return BadInput("{}: a run has no figure above 0 for {} ('{}')", file.name, field.key,
                      field.label);
    }
  }
  return runs;
}

PlanRequest RequestOfRun(const BenchmarkRun& run, PlanRequest request) {
  const auto whole = [](double figure) {
    return std::clamp<int64_t>(std::llround(figure), 1, kMaxConcurrency);
  };
  const int64_t requests = whole(run.requests);
  Traffic& traffic =
      request.traffic.emplace(Traffic{.input = Lengths(whole(run.input_tokens / run.requests)),
                                      .output = Lengths(whole(run.output_tokens / run.requests)),
                                      .requests = requests});
  // A rate that the server did not keep up with was no rate, but a queue.
  if (run.rate > 0 && run.tokens_per_second >= 0.8 * run.rate * traffic.output.mean()) {
    traffic.rate = run.rate;
  } else {
    request.concurrency = run.users > 0 ? whole(run.users) : requests;
    // Only answers of one length keep users in step.
    if (std::llround(run.output_tokens) % requests == 0) traffic.arrivals = Arrivals::kTogether;
  }
  return request;
}

// Geometric means over runs.
struct MeanSpeed {
  double ttft_ms = 1;
  double tokens_per_second = 1;
  double tpot_ms = 1;

  void Add(const MeanSpeed& one, size_t count) {
    for (const auto figure :
         {&MeanSpeed::ttft_ms, &MeanSpeed::tokens_per_second, &MeanSpeed::tpot_ms})
      this->*figure *= std::pow(one.*figure, 1 / static_cast<double>(count));
  }
};

absl::StatusOr<MeanSpeed> PredictRuns(const Model& model, std::span<PlanRequest> requests,
                                      const CalibrationProfile::Timing& timing) {
  MeanSpeed mean;
  for (PlanRequest& request : requests) {
    request.corrections.step_scale = timing.step_scale;
    request.corrections.first_token_scale = timing.first_token_scale;
    ASSIGN_OR_RETURN(const PlanResult plan, Plan(model, request));
    if (!plan.speed) {
      return BadInput(
          "the model has no room on these GPUs; give the server's own GPUs and settings");
    }
    mean.Add(
        {1e3 * plan.speed->first_token_seconds.expected,
         plan.speed->output_tokens_per_second.expected, 1e3 * plan.speed->token_seconds.expected},
        requests.size());
  }
  return mean;
}

}  // namespace

bool IsBenchmark(std::string_view text) {
  return absl::StrContains(text, kTableTitle) || absl::StrContains(text, "\"total_output_tokens\"");
}

absl::StatusOr<Calibration> CalibrateOnBenchmark(const Model& model, const NamedText& file,
                                                 const PlanRequest& given) {
  ASSIGN_OR_RETURN(const std::vector<BenchmarkRun> runs, ReadBenchmarkRuns(file));
  if (given.gpu.memory_bytes == 0)
    return BadInput("a benchmark does not name its GPUs; give --gpu");
  PlanRequest server = given;
  // A client's back end, such as sglang-oai, may name the engine. A version settles it.
  const std::string& backend = runs.front().backend;
  if (const auto named = ParseEngine(backend.substr(0, backend.find('-')));
      named.ok() && !given.engine.version && given.engine.kind == Engine().kind) {
    server.engine = *named;
  }
  MeanSpeed observed;
  std::vector<PlanRequest> requests;
  for (const BenchmarkRun& run : runs) {
    RETURN_IF_ERROR(CheckLoggedName(model, {.model = run.model}));
    observed.Add({run.ttft_ms, run.tokens_per_second, run.tpot_ms}, runs.size());
    requests.push_back(RequestOfRun(run, server));
  }

  CalibrationProfile::Timing timing = {server.engine.kind, VariantLabel(server.gpu)};
  ASSIGN_OR_RETURN(const MeanSpeed before, PredictRuns(model, requests, timing));
  // At a rate, slower steps also mean larger batches, so the factor is searched for.
  MeanSpeed after = before;
  constexpr int kHalvings = 14;
  double stride = kMostTimeScale;
  for (int i = 0; i < kHalvings; ++i) {
    stride = std::sqrt(stride);
    timing.step_scale *= after.tpot_ms < observed.tpot_ms ? stride : 1 / stride;
    ASSIGN_OR_RETURN(after, PredictRuns(model, requests, timing));
  }
  if (std::abs(after.tpot_ms / observed.tpot_ms - 1) > 0.05) {
    return BadInput(
        "{} has {:.3g} ms a token where {:.3g} are predicted, so it seems to be of another model "
        "or "
        "set-up; give the server's own GPUs and settings",
        file.name, observed.tpot_ms, before.tpot_ms);
  }
  if (std::isfinite(after.ttft_ms)) {
    timing.first_token_scale =
        std::clamp(observed.ttft_ms / after.ttft_ms, 1 / kMostTimeScale, kMostTimeScale);
  }
  ASSIGN_OR_RETURN(after, PredictRuns(model, requests, timing));

  Calibration calibration = {.request = requests.back()};
  ASSIGN_OR_RETURN(calibration.profile, EmptyProfile(model));
  calibration.profile.speed = timing;
  ASSIGN_OR_RETURN(calibration.plan, Plan(model, requests.back()));
  for (const auto& [term, figure] :
       {std::pair("ttft_ms", &MeanSpeed::ttft_ms),
        std::pair("output_tokens_per_s", &MeanSpeed::tokens_per_second),
        std::pair("tpot_ms", &MeanSpeed::tpot_ms)}) {
    calibration.comparisons.push_back(
        {term, CalibrationTerm::Unit::kReal, before.*figure, observed.*figure, after.*figure});
  }
  calibration.assumptions = {
      "A benchmark does not know its server: the model, GPUs and settings are those that were "
      "given.",
      "Every request of a run is taken to have its mean lengths."};
  if (runs.size() > 1) {
    calibration.assumptions.push_back(
        fmt::format("The figures are geometric means over {} runs, and the plan is the last one's.",
                    runs.size()));
  }
  return calibration;
}

}  // namespace blockfit
