#ifndef BLOCKFIT_TOOLS_API_QUESTIONS_H_
#define BLOCKFIT_TOOLS_API_QUESTIONS_H_

#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "tools/api/question.h"

namespace blockfit {

// Every question, in the order that help lists them.
std::span<const Question> Questions();

// Never null. An unknown name is an error with a suggestion.
absl::StatusOr<const Question*> FindQuestion(std::string_view name);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_QUESTIONS_H_
