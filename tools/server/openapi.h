#ifndef BLOCKFIT_TOOLS_SERVER_OPENAPI_H_
#define BLOCKFIT_TOOLS_SERVER_OPENAPI_H_

#include <span>
#include <string>

namespace blockfit {

class Question;

// The OpenAPI 3.1 document of a service that offers the served ones among `questions`.
std::string OpenApiDocument(std::span<const Question> questions, bool needs_token);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_SERVER_OPENAPI_H_
