// The `search` question.

#ifndef BLOCKFIT_TOOLS_API_SEARCH_QUESTION_H_
#define BLOCKFIT_TOOLS_API_SEARCH_QUESTION_H_

#include "tools/api/question.h"

namespace blockfit {

Question SearchQuestion();

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_SEARCH_QUESTION_H_
