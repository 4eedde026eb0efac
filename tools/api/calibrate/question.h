// The `calibrate` question.

#ifndef BLOCKFIT_TOOLS_API_CALIBRATE_QUESTION_H_
#define BLOCKFIT_TOOLS_API_CALIBRATE_QUESTION_H_

#include "tools/api/question.h"

namespace blockfit {

Question CalibrateQuestion();

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_CALIBRATE_QUESTION_H_
