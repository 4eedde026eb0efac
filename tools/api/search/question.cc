#include "tools/api/search/question.h"

#include <algorithm>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "planner/search/search.h"
#include "quant/base/errors.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"
#include "quant/base/text.h"
#include "quant/base/units.h"
#include "tools/api/plan/gpu_source.h"
#include "tools/api/search/options.h"
#include "tools/api/search/report.h"

namespace blockfit {
namespace {

struct SearchArguments {
  SearchRequest request;
  GpuSource gpus;
  bool named_gpus = false;
};

absl::Status ReadCandidates(const JsonNode& value, Environment& environment,
                            SearchArguments& arguments) {
  ASSIGN_OR_RETURN(const std::vector<GpuChoice> choices,
                   arguments.gpus.ReadChoices(value, environment));
  for (const auto& [gpu, count] : choices)
    arguments.request.candidates.push_back({.gpu = gpu, .available = count});
  arguments.named_gpus = true;
  return absl::OkStatus();
}

// "h100=2.49". Without --gpu, the GPUs that have a price are the ones to search.
absl::Status AddPrice(std::string_view text, const Environment& environment,
                      SearchArguments& arguments) {
  const std::vector<std::string_view> sides = absl::StrSplit(text, '=');
  if (sides.size() != 2) return BadInput("'{}' is not of the form h100=2.49", Abbreviate(text));
  ASSIGN_OR_RETURN(const std::vector<GpuChoice> kinds, arguments.gpus.Parse(sides[0], environment));
  if (kinds.front().count && !IsLocalGpuName(sides[0]))
    return BadInput("'{}' has a count; give the price of one GPU", Abbreviate(text));
  ASSIGN_OR_RETURN(const double price, ParseNumber(absl::StripAsciiWhitespace(sides[1])));
  std::vector<SearchCandidate>& candidates = arguments.request.candidates;
  for (const auto& [gpu, count] : kinds) {
    const auto known = std::ranges::find_if(
        candidates, [&gpu](const SearchCandidate& other) { return IsSameCard(other.gpu, gpu); });
    if (known != candidates.end()) {
      known->price = price;
    } else if (!arguments.named_gpus) {
      candidates.push_back({.gpu = gpu, .price = price, .available = count});
    }
  }
  return CheckCandidateCount(candidates.size());
}

absl::Status ReadPrices(const JsonNode& value, Environment& environment,
                        SearchArguments& arguments) {
  ASSIGN_OR_RETURN(const std::vector<std::string> items, ReadStrings(value));
  RETURN_IF_ERROR(CheckCandidateCount(arguments.request.candidates.size()));
  for (const std::string& item : items) {
    for (const std::string_view part : absl::StrSplit(item, ',', absl::SkipWhitespace())) {
      if (const absl::Status status = AddPrice(part, environment, arguments); !status.ok())
        return value.Locate(status);
    }
  }
  return absl::OkStatus();
}

Options<SearchArguments> SearchOptions() {
  using enum OptionType;
  Options<SearchArguments> options;
  Include(options, &SearchArguments::gpus, GpuSource::FileOption());
  options.push_back(
      {{.name = "gpu",
        .type = kList,
        .value_name = "NAME",
        .help = "A card to try, or local; 8xh100 tries at most 8. The whole catalogue by default"},
       ReadCandidates});
  options.push_back({{.name = "price",
                      .type = kList,
                      .value_name = "NAME=PRICE",
                      .help = "What one GPU costs, to rank by; without --gpu, only these are tried",
                      .aliases = {"--prices"}},
                     ReadPrices});
  Options<SearchRequest> request = {
      Bind({.name = "max_gpus",
            .type = kInteger,
            .value_name = "N",
            .help = "The most GPUs in a set-up; 256 by default"},
           &SearchRequest::max_gpus, Integer(1, kMaxGpus)),
      Bind({.name = "alternatives",
            .type = kFlag,
            .help = "Try lossy formats and expert parallelism too; on unless =false"},
           &SearchRequest::alternatives, ReadFlag)};
  Include(request, &SearchRequest::workload,
          WorkloadOptionsWith({"tp", "pp", "gpus_per_node", "expert_parallel", "dp_attention"}));
  Include(options, &SearchArguments::request, std::move(request));
  return options;
}

absl::StatusOr<Answer> AnswerSearch(const Model* model, const SearchArguments& arguments,
                                    Environment& /*environment*/) {
  SearchRequest request = arguments.request;
  if (request.candidates.empty()) {
    for (const Gpu& gpu : arguments.gpus.catalogue().All())
      request.candidates.push_back({.gpu = gpu});
  }
  ASSIGN_OR_RETURN(SearchResult found, Search(*model, request));
  const auto result = std::make_shared<const SearchResult>(std::move(found));
  const Answer answer{
      .to_json = [result] { return ToJson(*result); },
      .to_document = [result, model = *model] { return SearchReport(model, *result); },
      .check_failure = result->results.empty() ? Summary(*result) : ""};
  return result->results.empty() ? WithAssumptions(ModelNotes(*model), answer) : answer;
}

}  // namespace

Question SearchQuestion() {
  return {{.name = "search",
           .summary = "The smallest set-ups that serve a workload",
           .check = "Exit with 1 if no set-up fits at the requested precision",
           .served = true,
           .slow = true},
          SearchOptions(),
          AnswerSearch};
}

}  // namespace blockfit
