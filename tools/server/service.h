#ifndef BLOCKFIT_TOOLS_SERVER_SERVICE_H_
#define BLOCKFIT_TOOLS_SERVER_SERVICE_H_

#include <memory>
#include <span>
#include <string>

#include "tools/server/http.h"
#include "tools/server/model_cache.h"

namespace blockfit {

class Question;

struct ServiceOptions {
  bool allow_hub = false;
  std::string token;  // If not empty, questions and metrics need it as a bearer token.
  ModelCacheLimits cache;
};

// The routes of `blockfit serve`. It offers the served ones among `questions`, which outlive it.
std::unique_ptr<HttpHandler> MakeService(std::span<const Question> questions,
                                         ServiceOptions options);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_SERVER_SERVICE_H_
