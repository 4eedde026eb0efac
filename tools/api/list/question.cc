#include "tools/api/list/question.h"

#include <optional>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "boost/json.hpp"
#include "quant/base/names.h"
#include "quant/base/status_macros.h"
#include "tools/api/environment.h"
#include "tools/api/list/listing.h"
#include "tools/api/option.h"
#include "tools/api/option_spec.h"
#include "tools/api/question.h"
#include "tools/report/document.h"

namespace blockfit {
namespace {

using Lister = absl::StatusOr<Listing> (*)();

// A topic's name is also its key in the JSON answer.
constexpr Named<Lister> kTopics[] = {
    {"presets", ListPresets},
    {"families", ListFamilies},
    {"gpus", ListGpus},
    {"engines", ListEngines},
};

struct ListRequest {
  std::optional<Lister> topic;
};

absl::StatusOr<Answer> AnswerList(const Model*, const ListRequest& request, Environment&) {
  boost::json::object json;
  report::Document document = {.title = "Built into blockfit"};
  for (const auto& [name, lister] : kTopics) {
    if (request.topic.value_or(lister) != lister) continue;
    ASSIGN_OR_RETURN(Listing listing, lister());
    json[name] = std::move(listing.items);
    for (report::Element& element : listing.document.elements) document.Add(std::move(element));
  }
  return Answer{.to_json = [json = std::move(json)] { return json; },
                .to_document = [document = std::move(document)] { return document; }};
}

}  // namespace

Question ListQuestion() {
  const auto parse = [](std::string_view text) { return ParseName(kTopics, "topic", text); };
  return {{.name = "list",
           .summary = "The presets, families and other data that are built in",
           .model = ModelUse::kNone,
           .served = true,
           .slow = true},
          Options<ListRequest>{Bind({.name = "topic",
                                     .value_name = "TOPIC",
                                     .help = "What to list; everything by default.",
                                     .choices = NamesIn(kTopics),
                                     .positional = true},
                                    &ListRequest::topic, FromText(parse))},
          AnswerList};
}

}  // namespace blockfit
