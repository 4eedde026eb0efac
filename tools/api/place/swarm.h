// `place` for a server that joins a Petals swarm.

#ifndef BLOCKFIT_TOOLS_API_PLACE_SWARM_H_
#define BLOCKFIT_TOOLS_API_PLACE_SWARM_H_

#include "absl/status/statusor.h"
#include "planner/model/model.h"
#include "tools/api/place/arguments.h"
#include "tools/api/question.h"

namespace blockfit {

absl::StatusOr<Answer> AnswerSwarm(const Model& model, const PlaceArguments& arguments);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_PLACE_SWARM_H_
