// Lets a report say how it was made, whichever front end asked for it.

#ifndef BLOCKFIT_TOOLS_API_SEARCH_COMMAND_H_
#define BLOCKFIT_TOOLS_API_SEARCH_COMMAND_H_

#include "tools/api/question.h"

namespace blockfit {

// The same question, whose reports end with the command line that gives them.
Question WithItsCommand(Question plain);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_SEARCH_COMMAND_H_
