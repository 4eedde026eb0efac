// Loads a model from the Hub, fetching as little as will size it.

#ifndef BLOCKFIT_PLANNER_SOURCE_HUB_MODEL_H_
#define BLOCKFIT_PLANNER_SOURCE_HUB_MODEL_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "planner/model/model.h"

namespace blockfit {

struct HubName {
  std::string id;
  std::string choice;    // Among several checkpoints: "Q4_K_M", or a file's name.
  std::string revision;  // Empty if none is named.
};

// Reads "owner/name[@REVISION][:CHOICE]", or the address of a model's page, config or
// checkpoint.
std::optional<HubName> ParseHubName(std::string_view text);

// `files` has what does not come from the repository. `headers` is as in SourceOptions.
absl::StatusOr<Model> LoadHubModel(const HubName& name, bool headers, ModelFiles files);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_SOURCE_HUB_MODEL_H_
