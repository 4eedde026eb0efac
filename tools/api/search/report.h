// A search's result, as JSON and for people.

#ifndef BLOCKFIT_TOOLS_API_SEARCH_REPORT_H_
#define BLOCKFIT_TOOLS_API_SEARCH_REPORT_H_

#include <string>

#include "boost/json.hpp"
#include "planner/model/model.h"
#include "planner/search/search.h"
#include "tools/report/document.h"

namespace blockfit {

// One sentence on the best set-up, or on there being none.
std::string Summary(const SearchResult& result);

boost::json::object ToJson(const SearchResult& result);
report::Document SearchReport(const Model& model, const SearchResult& result);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_SEARCH_REPORT_H_
