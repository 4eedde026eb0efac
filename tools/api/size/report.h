#ifndef BLOCKFIT_TOOLS_API_SIZE_REPORT_H_
#define BLOCKFIT_TOOLS_API_SIZE_REPORT_H_

#include "planner/footprint/size.h"
#include "planner/model/model.h"
#include "tools/report/document.h"

namespace blockfit {

// `result` for people, with the model's size in the other formats beside it.
report::Document SizeReport(const Model& model, const SizeRequest& request,
                            const SizeResult& result);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_SIZE_REPORT_H_
