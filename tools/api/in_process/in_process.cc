#include "tools/api/in_process/in_process.h"

#include <any>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "boost/json.hpp"
#include "planner/plan/result.h"
#include "quant/base/errors.h"
#include "quant/base/json.h"
#include "quant/base/status_macros.h"
#include "tools/api/environment.h"

namespace blockfit {
namespace {

// Standard input is the host program's.
constexpr SourcePolicy kPolicy = {.standard_input = false};

// Gives one request its model. Others, such as those of a fleet file, load as usual.
class LoadedEnvironment final : public Environment {
 public:
  LoadedEnvironment(const JsonNode& request, const Model& model)
      : Environment(kPolicy), request_(request.raw()), model_(model) {}

  absl::StatusOr<Model> LoadModel(const JsonNode& request) override {
    if (request.raw() == request_) return model_;
    return Environment::LoadModel(request);
  }
  bool HasModel(const JsonNode& /*request*/) const override { return true; }

 private:
  const boost::json::value* request_;
  const Model& model_;
};

}  // namespace

absl::StatusOr<Model> LoadNamedModel(std::string_view name, std::string_view options) {
  ASSIGN_OR_RETURN(const JsonDocument document, JsonDocument::Parse(options, ""));
  RETURN_IF_ERROR(document.root().CheckKeys(std::span(kModelKeys).subspan(1)));
  boost::json::object request = document.root().raw()->get_object();
  request["model"] = name;
  return Environment(kPolicy).LoadModel(JsonDocument(std::move(request), "").root());
}

absl::StatusOr<Answer> AskInProcess(const Question& question, const Model* model,
                                    std::string_view request) {
  ASSIGN_OR_RETURN(const JsonDocument document, JsonDocument::Parse(request, ""));
  if (model == nullptr) {
    Environment environment(kPolicy);
    return question.Ask(document.root(), environment);
  }
  for (const std::string_view key : kModelKeys) {
    const JsonNode value = document.root()[key];
    if (value.present()) return value.Error("the model is loaded already");
  }
  LoadedEnvironment environment(document.root(), *model);
  return question.Ask(document.root(), environment);
}

absl::StatusOr<std::unique_ptr<Ledger>> LedgerOf(const Answer& plan, const LedgerOptions& options) {
  const auto* result = std::any_cast<std::shared_ptr<const PlanResult>>(&plan.result);
  if (result == nullptr) return BadInput("a ledger needs the answer to `plan`");
  return Ledger::Create(**result, options);
}

}  // namespace blockfit
