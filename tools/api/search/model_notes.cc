#include "tools/api/search/model_notes.h"

#include <string>
#include <utility>
#include <vector>

#include "boost/json.hpp"
#include "tools/report/document.h"

namespace blockfit {

std::vector<std::string> ModelNotes(const Model& model) {
  const auto inventory = model.inventory();
  return inventory.ok() ? (*inventory)->notes : std::vector<std::string>();
}

Answer WithAssumptions(const std::vector<std::string>& assumptions, Answer answer) {
  if (assumptions.empty()) return answer;
  answer.to_json = [assumptions, rest = std::move(answer.to_json)] {
    boost::json::object json = rest();
    json["assumptions"] = ToJsonArray(assumptions);
    return json;
  };
  answer.to_document = [assumptions, rest = std::move(answer.to_document)] {
    report::Document document = rest();
    document.Add(report::Heading{"Assumptions"});
    document.Add(report::List{assumptions});
    return document;
  };
  return answer;
}

}  // namespace blockfit
