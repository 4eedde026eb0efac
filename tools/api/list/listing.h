// One topic of `list`, in both of its forms.

#ifndef BLOCKFIT_TOOLS_API_LIST_LISTING_H_
#define BLOCKFIT_TOOLS_API_LIST_LISTING_H_

#include "absl/status/statusor.h"
#include "boost/json.hpp"
#include "tools/report/document.h"

namespace blockfit {

struct Listing {
  boost::json::array items;
  report::Document document;
};

absl::StatusOr<Listing> ListPresets();
absl::StatusOr<Listing> ListFamilies();
absl::StatusOr<Listing> ListGpus();
absl::StatusOr<Listing> ListEngines();

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_LIST_LISTING_H_
