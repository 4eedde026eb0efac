// What was assumed about a model, for answers that hold no plan to say it.

#ifndef BLOCKFIT_TOOLS_API_SEARCH_MODEL_NOTES_H_
#define BLOCKFIT_TOOLS_API_SEARCH_MODEL_NOTES_H_

#include <string>
#include <vector>

#include "planner/model/model.h"
#include "tools/api/question.h"

namespace blockfit {

// The main dimensions that its config left out, and that were defaulted.
std::vector<std::string> ModelNotes(const Model& model);

// Adds any `assumptions` to the answer's JSON and report.
Answer WithAssumptions(const std::vector<std::string>& assumptions, Answer answer);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_SEARCH_MODEL_NOTES_H_
