#include "tools/api/search/answer.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "boost/json.hpp"
#include "fmt/format.h"
#include "planner/hardware/gpu.h"
#include "planner/plan/plan.h"
#include "planner/search/search.h"
#include "planner/workload/traffic.h"
#include "quant/base/units.h"
#include "tools/api/plan/json.h"
#include "tools/api/plan/report.h"
#include "tools/api/plan/speed.h"
#include "tools/api/question.h"
#include "tools/api/search/report.h"
#include "tools/report/document.h"

namespace blockfit {
namespace {

using absl::StrCat;
using report::Table;

constexpr double kHoursInAMonth = 730;
// People get the head of each list of alternatives, and JSON has them all.
constexpr size_t kAlternativesShown = 5;

struct SetupList {
  std::string_view key;
  std::string_view title;
  std::vector<Deployment> SearchResult::* setups;

  bool lossy() const { return setups == &SearchResult::lossy; }
};

constexpr auto kSetupLists = std::to_array<SetupList>({
    {"results", "", &SearchResult::results},
    {"unpipelined", "Without a pipeline", &SearchResult::unpipelined},
    {"expert_parallel", "Fewer GPUs with expert parallelism", &SearchResult::expert_parallel},
    {"disaggregated", "Fewer GPUs with prefill split from decoding", &SearchResult::disaggregated},
    {"lossy", "Fewer GPUs at a loss of precision", &SearchResult::lossy},
});

int64_t GpusInUse(const Deployment& found) {
  return found.plan.settings.gpus + (found.prefill ? found.prefill->plan.settings.gpus : 0);
}

std::string Hardware(const Deployment& found) {
  return StrCat(GpusInUse(found), " x ", VariantLabel(found.request.gpu));
}

std::string Split(const PlanSettings& settings) {
  return fmt::format("TP {}, PP {}{}", settings.tp, settings.pp,
                     settings.replicas > 1 ? ", " + FormatCount(settings.replicas, "replica") : "");
}

// What sets it apart, beyond its GPUs and their split.
std::string Changes(const Deployment& found) {
  std::string flags = absl::StrJoin(found.change, " ");
  if (!found.prefill) return flags;
  const PlanSettings& prefill = found.prefill->plan.settings;
  return fmt::format("{}; {} of the GPUs prefill at TP {}", flags, prefill.gpus, prefill.tp);
}

std::optional<double> TokenSeconds(const Deployment& found) {
  return found.plan.speed ? std::optional(found.plan.speed->token_seconds.expected) : std::nullopt;
}

std::optional<double> FirstTokenSeconds(const Deployment& found) {
  const std::optional<Speed>& speed = (found.prefill ? *found.prefill : found).plan.speed;
  if (!speed || speed->traffic.phase == Phase::kDecode) return std::nullopt;
  return speed->first_token_seconds.expected;
}

std::optional<double> CostOfAMonth(const Deployment& found) {
  return found.price ? std::optional(*found.price * kHoursInAMonth) : std::nullopt;
}

// Of output tokens, under the stated load.
std::optional<double> CostOfAMillion(const Deployment& found) {
  if (!found.price || !found.plan.speed) return std::nullopt;
  return *found.price / (3600 * found.plan.speed->output_tokens_per_second.expected) * 1e6;
}

std::string FormatCost(std::optional<double> cost) {
  if (!cost) return "";
  if (*cost >= 1000 && *cost < 1e15) return FormatCount(static_cast<int64_t>(*cost));
  return *cost < 0.1 ? fmt::format("{:.2g}", *cost) : fmt::format("{:.2f}", *cost);
}

// A column that would be empty is left out.
Table DeploymentTable(std::span<const Deployment> list) {
  const auto time = [](std::optional<double> seconds) {
    return seconds ? FormatSeconds(*seconds) : "";
  };
  Table table{.columns = {{"GPU", Table::Align::kLeft},
                          {"GPUs"},
                          {"Rented"},
                          {"TP"},
                          {"PP"},
                          {"Replicas"},
                          {"Users"},
                          {"TTFT"},
                          {"TPOT"},
                          {"An hour"},
                          {"A month"},
                          {"1M tokens"},
                          {"With", Table::Align::kLeft},
                          {"Note", Table::Align::kLeft}}};
  for (const Deployment& found : list) {
    const PlanSettings& settings = found.plan.settings;
    const std::string_view doubt = found.request.gpu.rates.known() ? "too slow" : "speed unknown";
    table.rows.push_back(
        {{VariantLabel(found.request.gpu), FormatCount(GpusInUse(found)),
          found.rented_gpus > GpusInUse(found) ? FormatCount(found.rented_gpus) : "",
          FormatCount(settings.tp), FormatCount(settings.pp), FormatCount(settings.replicas),
          FormatCount(found.plan.users_low), time(FirstTokenSeconds(found)),
          time(TokenSeconds(found)), FormatCost(found.price), FormatCost(CostOfAMonth(found)),
          FormatCost(CostOfAMillion(found)), Changes(found),
          std::string(found.within_limits ? "" : doubt)}});
  }
  for (auto column = std::ssize(table.columns); column-- > 0;) {
    const auto blank = [column](const Table::Row& row) { return row.cells[column].empty(); };
    if (!std::ranges::all_of(table.rows, blank)) continue;
    table.columns.erase(table.columns.begin() + column);
    for (Table::Row& row : table.rows) row.cells.erase(row.cells.begin() + column);
  }
  return table;
}

void AddSetups(std::string title, std::span<const Deployment> list, report::Document& document) {
  if (list.empty()) return;
  if (!title.empty()) {
    if (list.size() > kAlternativesShown)
      title += fmt::format(" (best {} of {})", kAlternativesShown, list.size());
    document.Add(report::Heading{std::move(title)});
    list = list.first(std::min(list.size(), kAlternativesShown));
  }
  document.Add(DeploymentTable(list));
}

// GPUs that are left out for the same reason share a line.
void AddExcluded(std::span<const ExcludedGpu> excluded, report::Document& document) {
  if (excluded.empty()) return;
  std::map<std::string_view, std::vector<std::string>> by_reason;
  for (const auto& [gpu, reason] : excluded) by_reason[reason].push_back(VariantLabel(gpu));
  report::List list;
  for (const auto& [reason, gpus] : by_reason)
    list.items.push_back(StrCat(absl::StrJoin(gpus, ", "), ": ", reason));
  document.Add(report::Heading{"Left out"});
  document.Add(std::move(list));
}

void AddDetails(std::string_view title, const Deployment& found, report::Document& document) {
  const PlanResult& plan = found.plan;
  document.Add(report::Heading{
      StrCat(title, ": ", plan.settings.gpus, " x ", VariantLabel(found.request.gpu))});
  AddVerdict(plan, document);
  AddSpeedTable(plan, document);
  AddMemory(plan, document);
  AddAssumptions(plan, document);
  AddLaunch(plan, document);
}

std::string Offer(const SearchCandidate& card) {
  std::string text = VariantLabel(card.gpu);
  if (card.node_gpus > 1) text = StrCat(card.node_gpus, " x ", text);
  if (card.price) text += fmt::format(" at {}", *card.price);
  return card.available ? StrCat(text, " (up to ", *card.available, ")") : text;
}

std::string ListLimits(std::span<const LatencyLimit> limits) {
  return absl::StrJoin(limits, " and ", [](std::string* out, const LatencyLimit& limit) {
    absl::StrAppend(out, "a ", LimitLabel(limit), " of ", FormatSeconds(limit.seconds));
  });
}

}  // namespace

SearchAnswer::SearchAnswer(Model model, SearchRequest request, SearchResult result)
    : model_(std::move(model)),
      request_(std::move(request)),
      result_(std::move(result)),
      best_(result_.best()) {
  for (const SetupList& list : kSetupLists) {
    if (list.lossy()) continue;
    for (const Deployment& found : result_.*list.setups) lossless_.push_back(&found);
  }
}

std::string SearchAnswer::Workload() const {
  std::string load = DescribeLoad(best_->plan);
  if (request_.workload.traffic) return load;
  if (best_->plan.settings.mixed_lengths) return load + " in this mix of lengths";
  return StrCat(load, " at ", FormatCount(best_->plan.settings.context, "token"));
}

std::string SearchAnswer::Summary() const {
  if (best_ == nullptr) {
    return StrCat(
        "No set-up serves this workload",
        request_.soft_limits || request_.workload.limits.empty() ? "" : " within its limits",
        " at the requested precision.");
  }
  const Deployment& best = *best_;
  std::string split = Split(best.plan.settings);
  if (best.prefill)
    split = StrCat("prefill at ", Split(best.prefill->plan.settings), "; decoding at ", split);
  if (best.plan.settings.dp_attention > 1) split += ", attention on each rank";
  std::string text =
      fmt::format("The {} set-up for {} is {} ({}).", best.price ? "cheapest" : "smallest",
                  Workload(), Hardware(best), split);
  if (best.price) {
    text += fmt::format(" It costs {} an hour", FormatCost(best.price));
    if (const auto cost = CostOfAMillion(best))
      text += fmt::format(", or {} for a million output tokens", FormatCost(cost));
    text += ".";
  }
  if (best.within_limits) return text;
  return text + (best.request.gpu.rates.known() ? " It has room, but is too slow for most uses."
                                                : " Its speed is not known.");
}

std::string SearchAnswer::LimitsNote() const {
  const PlanRequest& workload = request_.workload;
  if (workload.limits.empty()) {
    return workload.traffic ? "No limit applies, so a set-up may serve the load and still be slow."
                            : "This judges memory, not speed. A long pipeline or a slow card may "
                              "fit and still be too slow.";
  }
  if (!request_.soft_limits)
    return StrCat("Each set-up stays within ", ListLimits(workload.limits), ", even at worst.");
  return StrCat("No limit was given, so set-ups rank last unless they stay within ",
                ListLimits(workload.limits), ", even at worst. --tpot and --ttft set yours.",
                workload.traffic ? ""
                                 : " Speed and the cost of tokens are for decoding alone; "
                                   "--input-tokens and --output-tokens state a workload.");
}

double SearchAnswer::Cost(const Deployment& found) const {
  const bool priced = std::ranges::any_of(
      request_.candidates, [](const SearchCandidate& card) { return card.price.has_value(); });
  return priced ? found.price.value_or(0) : static_cast<double>(found.rented_gpus);
}

// No lossless set-up that was found is both as cheap and as quick, and better in one of the two.
bool SearchAnswer::OnFrontier(const Deployment& found) const {
  if (!found.plan.speed || Cost(found) == 0 || std::ranges::count(lossless_, &found) == 0)
    return false;
  const std::pair own(Cost(found), *TokenSeconds(found));
  return std::ranges::none_of(lossless_, [&](const Deployment* other) {
    if (!other->plan.speed || Cost(*other) == 0) return false;
    const std::pair theirs(Cost(*other), *TokenSeconds(*other));
    return theirs < own && theirs.second <= own.second;
  });
}

boost::json::object SearchAnswer::EntryJson(const Deployment& found) const {
  const PlanResult& plan = found.plan;
  boost::json::object entry{{"gpu", VariantLabel(found.request.gpu)},
                            {"gpus", plan.settings.gpus},
                            {"tp", plan.settings.tp},
                            {"pp", plan.settings.pp},
                            {"replicas", plan.settings.replicas},
                            {"rented_gpus", found.rented_gpus},
                            {"price", OrNull(found.price)},
                            {"cost_per_month", OrNull(CostOfAMonth(found))},
                            {"cost_per_million_tokens", OrNull(CostOfAMillion(found))},
                            {"within_limits", found.within_limits},
                            {"frontier", OnFrontier(found)},
                            {"users", plan.users},
                            {"users_low", plan.users_low},
                            {"context", plan.settings.context},
                            {"max_context", plan.max_context},
                            {"extrapolated", plan.extrapolated}};
  entry["change"] = ToJsonArray(found.change);
  entry["speed"] = SpeedJson(plan);
  entry["cache"] = ToJson(plan.cache);
  entry["prefill"] = found.prefill ? EntryJson(*found.prefill) : boost::json::value();
  AddLaunchJson(plan.launch, entry);
  return entry;
}

boost::json::object SearchAnswer::Json() const {
  boost::json::object json{{"summary", Summary()}, {"note", LimitsNote()}};
  for (const SetupList& list : kSetupLists) {
    boost::json::array& entries = json[list.key].emplace_array();
    for (const Deployment& found : result_.*list.setups) entries.push_back(EntryJson(found));
  }
  boost::json::array& excluded = json["excluded"].emplace_array();
  for (const auto& [gpu, reason] : result_.excluded)
    excluded.push_back(boost::json::object{{"gpu", VariantLabel(gpu)}, {"reason", reason}});
  json["best"] = best_ == nullptr ? boost::json::value() : EntryJson(*best_);
  json["best_plan"] =
      result_.results.empty() ? boost::json::value() : ToJson(result_.results.front().plan);
  return json;
}

boost::json::array SearchAnswer::Rows() const {
  const auto milliseconds = [](std::optional<double> seconds) {
    return seconds ? boost::json::value(1e3 * *seconds) : nullptr;
  };
  boost::json::array rows;
  for (const SetupList& list : kSetupLists) {
    for (const Deployment& found : result_.*list.setups) {
      boost::json::object row{
          {"model", model_.name()}, {"list", list.key}, {"lossy", list.lossy()}};
      for (const auto& [key, value] : EntryJson(found)) {
        if (value.is_primitive() && key != "speed" && key != "prefill" && key != "launch_line")
          row[key] = value;
      }
      const std::optional<Speed>& speed = found.plan.speed;
      row["ttft_ms"] = milliseconds(FirstTokenSeconds(found));
      row["tpot_ms"] = milliseconds(TokenSeconds(found));
      row["output_tokens_per_s"] =
          speed ? boost::json::value(speed->output_tokens_per_second.expected) : nullptr;
      row["with"] = Changes(found);
      row["launch_line"] = ShownLine(found.plan.launch);
      rows.push_back(std::move(row));
    }
  }
  return rows;
}

void SearchAnswer::AddInputs(report::Document& document) const {
  const PlanRequest& workload = request_.workload;
  std::vector<std::string> inputs = {
      StrCat("Model: ", model_.name()),
      StrCat("Engine: ",
             EngineName(best_ == nullptr ? workload.engine : best_->plan.settings.engine))};
  if (const auto& traffic = workload.traffic; traffic && traffic->rate) {
    inputs.push_back(fmt::format("Requests a second: {:.4g}", *traffic->rate));
  } else {
    inputs.push_back(StrCat("Users: ", FormatCount(workload.concurrency),
                            traffic ? StrCat(", ", ArrivalsName(traffic->arrivals)) : ""));
  }
  if (const auto& traffic = workload.traffic) {
    inputs.push_back(StrCat("Input tokens: ", traffic->input.Describe()));
    inputs.push_back(StrCat("Output tokens: ", traffic->output.Describe()));
  } else if (!workload.lengths.empty()) {
    const auto share = [](std::string* out, const LengthShare& part) {
      *out += fmt::format("{:.3g}% of {}", 100 * part.share, FormatCount(part.tokens, "token"));
    };
    inputs.push_back(StrCat("Lengths: ", absl::StrJoin(workload.lengths, ", ", share)));
  }
  if (const auto context = best_ == nullptr ? workload.context : best_->plan.settings.context)
    inputs.push_back(StrCat("Context: ", FormatCount(*context, "token")));
  if (workload.shared_prefix > 0)
    inputs.push_back(StrCat("Shared prefix: ", FormatCount(workload.shared_prefix, "token")));
  inputs.push_back(
      StrCat("Limits: ", workload.limits.empty() ? "none" : ListLimits(workload.limits),
             request_.soft_limits ? ", by default" : ""));
  inputs.push_back(StrCat("Size: at least ", FormatCount(request_.min_replicas, "replica"),
                          ", at most ", FormatCount(request_.max_gpus, "GPU")));
  const auto offer = [](std::string* out, const SearchCandidate& card) { *out += Offer(card); };
  inputs.push_back(StrCat("GPUs, with any price for an hour: ",
                          absl::StrJoin(request_.candidates, ", ", offer)));
  document.Add(report::Heading{"Inputs"});
  document.Add(report::List{std::move(inputs)});
}

void SearchAnswer::AddFrontier(report::Document& document) const {
  report::Frontier chart = {.x_label = "Tokens a second for each user",
                            .y_label = best_->price ? "Cost of an hour" : "GPUs",
                            .groups = {{"Lossless"}, {"Lossy"}}};
  for (const SetupList& list : kSetupLists) {
    for (const Deployment& found : result_.*list.setups) {
      if (!found.plan.speed || Cost(found) == 0) continue;
      const std::string changes = found.change.empty() ? "" : ", " + Changes(found);
      chart.groups[list.lossy() ? 1 : 0].choices.push_back(
          {StrCat(Hardware(found), " (", Split(found.plan.settings), changes, ")"),
           1 / *TokenSeconds(found), Cost(found), OnFrontier(found)});
    }
  }
  if (chart.groups.front().choices.empty()) return;
  document.Add(report::Heading{"Cost against speed"});
  document.Add(std::move(chart));
}

report::Document SearchAnswer::Report() const {
  report::Document document{.title = StrCat("Set-ups for ", model_.name())};
  const report::Tone doubt = served() ? report::Tone::kWarning : report::Tone::kBad;
  document.Add(
      report::Paragraph{Summary(), served() && best_->within_limits ? report::Tone::kGood : doubt});
  document.Add(report::Paragraph{LimitsNote(), report::Tone::kMuted});
  for (const SetupList& list : kSetupLists)
    AddSetups(std::string(list.title), result_.*list.setups, document);
  AddExcluded(result_.excluded, document);
  if (served()) {
    AddFrontier(document);
    if (!request_.workload.traffic) {
      report::Chart chart;
      chart.marker = {best_->plan.settings.context, best_->plan.settings.concurrency};
      for (const Deployment& found : result_.results)
        AddCurve(Hardware(found), model_, found.request, chart);
      AddCurves(std::move(chart), document);
    }
    AddDetails(best_->prefill ? "The best, for decoding" : "The best", *best_, document);
    if (best_->prefill) AddDetails("The best, for prefill", *best_->prefill, document);
  }
  AddInputs(document);
  return document;
}

}  // namespace blockfit
