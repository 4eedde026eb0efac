// `offload`: write the disk entries of a device map as an accelerate folder.

#ifndef BLOCKFIT_TOOLS_API_OFFLOAD_QUESTION_H_
#define BLOCKFIT_TOOLS_API_OFFLOAD_QUESTION_H_

#include "tools/api/question.h"

namespace blockfit {

Question OffloadQuestion();

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_OFFLOAD_QUESTION_H_
