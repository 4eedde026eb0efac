// A search's result, as JSON, as rows and for people.

#ifndef BLOCKFIT_TOOLS_API_SEARCH_ANSWER_H_
#define BLOCKFIT_TOOLS_API_SEARCH_ANSWER_H_

#include <string>
#include <vector>

#include "boost/json.hpp"
#include "planner/model/model.h"
#include "planner/search/search.h"
#include "tools/report/document.h"

namespace blockfit {

class SearchAnswer {
 public:
  SearchAnswer(Model model, SearchRequest request, SearchResult result);
  // It points into its own result.
  SearchAnswer(const SearchAnswer&) = delete;
  SearchAnswer& operator=(const SearchAnswer&) = delete;
  ~SearchAnswer() = default;

  // Whether any set-up serves the workload at the requested precision.
  bool served() const { return best_ != nullptr; }
  // On the best set-up, or on there being none.
  std::string Summary() const;
  boost::json::object Json() const;
  boost::json::array Rows() const;
  report::Document Report() const;

 private:
  std::string Workload() const;
  std::string LimitsNote() const;
  // What a set-up is ranked by: its price if any has one, or else its GPUs. 0 if it lacks that.
  double Cost(const Deployment& found) const;
  bool OnFrontier(const Deployment& found) const;
  boost::json::object EntryJson(const Deployment& found) const;
  void AddInputs(report::Document& document) const;
  void AddFrontier(report::Document& document) const;

  Model model_;
  SearchRequest request_;
  SearchResult result_;
  const Deployment* best_;
  std::vector<const Deployment*> lossless_;
};

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_SEARCH_ANSWER_H_
