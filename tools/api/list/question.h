// `list`: what is built in.

#ifndef BLOCKFIT_TOOLS_API_LIST_QUESTION_H_
#define BLOCKFIT_TOOLS_API_LIST_QUESTION_H_

#include "tools/api/question.h"

namespace blockfit {

Question ListQuestion();

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_LIST_QUESTION_H_
