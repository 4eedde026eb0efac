#include "planner/source/hub_model.h"

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "planner/model/model.h"
#include "planner/source/hub/repository.h"
#include "planner/source/hub/settings.h"
#include "planner/source/model_files.h"
#include "planner/source/source.h"
#include "quant/base/errors.h"
#include "quant/base/status_macros.h"
#include "quant/file/byte_source.h"
#include "quant/file/checkpoint.h"
#include "quant/file/folder.h"
#include "quant/file/shards.h"

namespace blockfit {
namespace {

absl::StatusOr<std::optional<NamedText>> DownloadText(const HubRepository& repository,
                                                      std::string_view file) {
  ASSIGN_OR_RETURN(std::optional<std::string> text, repository.Download(file));
  if (!text) return std::nullopt;
  return NamedText{absl::StrCat(repository.name(), "/", file), *std::move(text)};
}

absl::Status AddConfigs(const HubRepository& repository, ModelFiles& files) {
  if (const Folder* snapshot = repository.snapshot()) {
    ASSIGN_OR_RETURN(files.config, ReadText(*snapshot, kConfigName));
    ASSIGN_OR_RETURN(files.quant_config, ReadQuantConfig(*snapshot));
    if (files.config) return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(files.config, DownloadText(repository, kConfigName));
  if (files.config) {
    ASSIGN_OR_RETURN(files.quant_config, DownloadText(repository, kModelOptConfigName));
  }
  return absl::OkStatus();
}

// Leaves `files` as it is if the folder has no checkpoint.
absl::Status AddAnyCheckpoint(const Folder& folder, const std::string& choice, ModelFiles& files) {
  if (IsCheckpointName(choice) && StaysInFolder(choice))
    return AddCheckpoint(folder, choice, files);
  ASSIGN_OR_RETURN(const std::optional<std::string> file, FindCheckpoint(folder, choice));
  return file ? AddCheckpoint(folder, *file, files) : absl::OkStatus();
}

// Whether headers might answer what the config could not.
bool NeedsHeaders(const absl::StatusOr<Model>& model) {
  if (model.ok()) return !model->stored_quantization().ok();
  return absl::IsNotFound(model.status()) || absl::IsUnimplemented(model.status());
}

absl::Status NothingToLoad(const HubRepository& repository, bool offline) {
  ASSIGN_OR_RETURN(const std::optional<NamedText> adapter,
                   ReadText(repository, kAdapterConfigName));
  if (adapter) RETURN_IF_ERROR(RefuseAdapter(*adapter));
  return Error(absl::StatusCode::kNotFound,
               "{}: config.json, safetensors and GGUF files not found {}", repository.name(),
               offline ? "in the Hub cache, and HF_HUB_OFFLINE is set" : "on the Hub");
}

// "owner/name/tree/REVISION" or "owner/name/blob/REVISION/FILE", as a browser shows them.
std::optional<HubName> ParseFileAddress(std::string_view path) {
  const std::vector<std::string_view> steps = absl::StrSplit(path, absl::MaxSplits('/', 4));
  if (steps.size() < 4 || (steps[2] != "tree" && steps[2] != "blob" && steps[2] != "resolve")) {
    return std::nullopt;
  }
  HubName name = {.id = absl::StrCat(steps[0], "/", steps[1]),
                  .revision = absl::StrReplaceAll(steps[3], {{"%2F", "/"}})};
  if (steps.size() > 4 && steps[4] != kConfigName) name.choice = steps[4];
  if (!IsHubId(name.id) || !(name.choice.empty() || IsCheckpointName(name.choice))) {
    return std::nullopt;
  }
  return name;
}

}  // namespace

std::optional<HubName> ParseHubName(std::string_view text) {
  std::string_view address = absl::StripPrefix(text, "https://");
  if (absl::ConsumePrefix(&address, "huggingface.co/") || absl::ConsumePrefix(&address, "hf.co/")) {
    text = absl::StripSuffix(address.substr(0, address.find_first_of("?#")), "/");
    if (std::optional<HubName> name = ParseFileAddress(text)) return name;
  }
  std::pair<std::string, std::string> parts = absl::StrSplit(text, absl::MaxSplits(':', 1));
  if (!IsHubId(parts.first)) return std::nullopt;
  return HubName{.id = std::move(parts.first), .choice = std::move(parts.second)};
}

absl::StatusOr<Model> LoadHubModel(const HubName& name, const SourceOptions& options,
                                   ModelFiles files) {
  const HubSettings settings = HubSettings::FromEnvironment();
  const std::string& revision = options.revision.empty() ? name.revision : options.revision;
  ASSIGN_OR_RETURN(const std::unique_ptr<HubRepository> repository,
                   HubRepository::Create(settings, name.id, revision));
  files.hub_id = name.id;
  if (const Folder* snapshot = repository->snapshot()) {
    // The cache often has only some of a repository's files.
    const absl::Status cached = AddAnyCheckpoint(*snapshot, name.choice, files);
    if (!absl::IsNotFound(cached)) RETURN_IF_ERROR(cached);
  }
  if (files.checkpoint != nullptr && files.checkpoint->format == CheckpointFormat::kGguf) {
    return AssembleModel(std::move(files));
  }
  RETURN_IF_ERROR(AddConfigs(*repository, files));
  if (files.checkpoint != nullptr) return AssembleModel(std::move(files));

  if (files.config && !options.headers && name.choice.empty()) {
    absl::StatusOr<Model> model = AssembleModel(files);
    if (!NeedsHeaders(model)) return model;
  }
  RETURN_IF_ERROR(AddAnyCheckpoint(*repository, name.choice, files));
  if (files.checkpoint == nullptr && !files.config)
    return NothingToLoad(*repository, settings.offline);
  return AssembleModel(std::move(files));
}

}  // namespace blockfit
