// `quantize`: write an NF4 or INT8 checkpoint.

#ifndef BLOCKFIT_TOOLS_API_QUANTIZE_QUESTION_H_
#define BLOCKFIT_TOOLS_API_QUANTIZE_QUESTION_H_

#include "tools/api/question.h"

namespace blockfit {

Question QuantizeQuestion();

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_QUANTIZE_QUESTION_H_
