#ifndef BLOCKFIT_TOOLS_API_MEASURE_QUESTION_H_
#define BLOCKFIT_TOOLS_API_MEASURE_QUESTION_H_

#include "tools/api/question.h"

namespace blockfit {

Question MeasureQuestion();

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_MEASURE_QUESTION_H_
