// What the C and Python interfaces share: requests as text, about a model that may be loaded
// already.

#ifndef BLOCKFIT_TOOLS_API_IN_PROCESS_IN_PROCESS_H_
#define BLOCKFIT_TOOLS_API_IN_PROCESS_IN_PROCESS_H_

#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "planner/ledger/ledger.h"
#include "planner/model/model.h"
#include "quant/base/json.h"
#include "tools/api/question.h"

namespace blockfit {

// `options` is a JSON object that may have "revision", "family" and "headers".
absl::StatusOr<Model> LoadNamedModel(std::string_view name, std::string_view options);

// `request` is a JSON object. With a `model`, it has none of the keys that choose one.
absl::StatusOr<Answer> AskInProcess(const Question& question, const Model* model,
                                    std::string_view request);

// From a plan's JSON: the answer to `plan` or to `place`, an entry of a search or of a fleet's
// `plans`, or a whole answer that has one best plan.
absl::StatusOr<std::unique_ptr<Ledger>> LedgerOf(const JsonNode& plan,
                                                 const LedgerOptions& options);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_IN_PROCESS_IN_PROCESS_H_
