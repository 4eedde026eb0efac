// The key `command`, which gives a question a serve line as the command line takes one.

#ifndef BLOCKFIT_TOOLS_API_PLAN_COMMAND_H_
#define BLOCKFIT_TOOLS_API_PLAN_COMMAND_H_

#include "tools/api/question.h"

namespace blockfit {

Question WithCommand(Question plain);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_PLAN_COMMAND_H_
