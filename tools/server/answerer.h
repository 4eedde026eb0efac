#ifndef BLOCKFIT_TOOLS_SERVER_ANSWERER_H_
#define BLOCKFIT_TOOLS_SERVER_ANSWERER_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "quant/base/json.h"
#include "tools/api/environment.h"
#include "tools/server/http.h"
#include "tools/server/metrics.h"
#include "tools/server/model_cache.h"

namespace blockfit {

class Question;

// {"error": CAUSE}.
HttpResponse ErrorResponse(int status, std::string_view cause);

// Asks questions on behalf of strangers: models come from a cache, and no file is within reach.
// Thread-safe.
class Answerer final : private Environment {
 public:
  Answerer(bool allow_hub, const ModelCacheLimits& limits, Metrics& metrics);

  // Answers at once only where that is sure to be quick.
  HttpReply Reply(const Question& question, std::string body);

 private:
  absl::StatusOr<Model> LoadModel(const JsonNode& request) override;

  bool IsQuick(const JsonNode& request);
  HttpResponse Respond(const Question& question, const absl::StatusOr<JsonDocument>& request);
  absl::StatusOr<HttpResponse> Ask(const Question& question, const JsonDocument& request);

  ModelCache cache_;
  Metrics& metrics_;
};

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_SERVER_ANSWERER_H_
