// The `plan` question.

#ifndef BLOCKFIT_TOOLS_API_PLAN_QUESTION_H_
#define BLOCKFIT_TOOLS_API_PLAN_QUESTION_H_

#include "tools/api/question.h"

namespace blockfit {

// Its answer's `result` is a std::shared_ptr<const PlanResult>.
Question PlanQuestion();

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_PLAN_QUESTION_H_
