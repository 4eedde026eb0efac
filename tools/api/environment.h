#ifndef BLOCKFIT_TOOLS_API_ENVIRONMENT_H_
#define BLOCKFIT_TOOLS_API_ENVIRONMENT_H_

#include <array>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "planner/model/model.h"
#include "planner/source/source.h"
#include "quant/base/json.h"
#include "quant/base/progress.h"

namespace blockfit {

// Every key of a request that Environment::LoadModel reads. The first names the model.
inline constexpr auto kModelKeys =
    std::to_array<std::string_view>({"model", "revision", "family", "headers"});

// All that a question may reach beyond its request. A front end narrows it with a policy, and
// overrides LoadModel to serve models that it has already loaded.
class Environment {
 public:
  explicit Environment(SourcePolicy policy = {}, Progress progress = {})
      : policy_(policy), progress_(std::move(progress)) {}
  virtual ~Environment() = default;
  Environment(const Environment&) = delete;
  Environment& operator=(const Environment&) = delete;

  // The model that an object describes with "model" (a name or a config object) and, optionally,
  // "revision", "family" and "headers".
  virtual absl::StatusOr<Model> LoadModel(const JsonNode& request);
  // Whether `request` comes with a model, for a question that can do without.
  virtual bool HasModel(const JsonNode& request) const { return request["model"].present(); }

  // The value of a kJsonFile option.
  absl::StatusOr<JsonDocument> ReadJson(const JsonNode& option) const;
  // The value of a kTextFile option, as UTF-8 without a byte-order mark.
  absl::StatusOr<NamedText> ReadText(const JsonNode& option) const;
  // An option that names a local file or folder to read or write, if the policy allows those.
  absl::StatusOr<std::string> LocalPath(const JsonNode& option) const;

  const SourcePolicy& policy() const { return policy_; }
  const Progress& progress() const { return progress_; }

 private:
  absl::StatusOr<NamedText> ReadPath(const JsonNode& option) const;

  SourcePolicy policy_;
  Progress progress_;
};

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_ENVIRONMENT_H_
