// An answer for a spreadsheet.

#ifndef BLOCKFIT_TOOLS_API_CSV_H_
#define BLOCKFIT_TOOLS_API_CSV_H_

#include <string>

#include "boost/json.hpp"

namespace blockfit {

// A line for each object of `rows`, under a header of all their keys. Nested objects have columns
// such as `speed.tpot_ms`, and lists are left out. No text can be taken for a formula.
std::string ToCsv(const boost::json::array& rows);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_CSV_H_
