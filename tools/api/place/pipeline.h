// `place` for one replica over unequal GPUs.

#ifndef BLOCKFIT_TOOLS_API_PLACE_PIPELINE_H_
#define BLOCKFIT_TOOLS_API_PLACE_PIPELINE_H_

#include "absl/status/statusor.h"
#include "planner/model/model.h"
#include "tools/api/place/arguments.h"
#include "tools/api/question.h"

namespace blockfit {

absl::StatusOr<Answer> AnswerPipeline(const Model& model, const PlaceArguments& arguments);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_PLACE_PIPELINE_H_
