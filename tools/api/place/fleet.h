// `place` for a fleet file.

#ifndef BLOCKFIT_TOOLS_API_PLACE_FLEET_H_
#define BLOCKFIT_TOOLS_API_PLACE_FLEET_H_

#include "absl/status/statusor.h"
#include "quant/base/json.h"
#include "tools/api/environment.h"
#include "tools/api/place/arguments.h"
#include "tools/api/question.h"

namespace blockfit {

absl::StatusOr<Answer> AnswerFleet(const JsonNode& file, const PlaceArguments& arguments,
                                   Environment& environment);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_PLACE_FLEET_H_
