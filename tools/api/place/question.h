// The `place` question.

#ifndef BLOCKFIT_TOOLS_API_PLACE_QUESTION_H_
#define BLOCKFIT_TOOLS_API_PLACE_QUESTION_H_

#include "tools/api/question.h"

namespace blockfit {

Question PlaceQuestion();

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_PLACE_QUESTION_H_
