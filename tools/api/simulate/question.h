// The `simulate` question.

#ifndef BLOCKFIT_TOOLS_API_SIMULATE_QUESTION_H_
#define BLOCKFIT_TOOLS_API_SIMULATE_QUESTION_H_

#include "tools/api/question.h"

namespace blockfit {

Question SimulateQuestion();

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_SIMULATE_QUESTION_H_
