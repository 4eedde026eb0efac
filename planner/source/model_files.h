// Gathers a model's files from a folder, wherever that folder is.

#ifndef BLOCKFIT_PLANNER_SOURCE_MODEL_FILES_H_
#define BLOCKFIT_PLANNER_SOURCE_MODEL_FILES_H_

#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "planner/model/model.h"
#include "quant/file/folder.h"

namespace blockfit {

inline constexpr std::string_view kConfigName = "config.json";
inline constexpr std::string_view kModelOptConfigName = "hf_quant_config.json";
inline constexpr std::string_view kAdapterConfigName = "adapter_config.json";

// A small file, or none if the folder lacks it.
absl::StatusOr<std::optional<NamedText>> ReadText(const Folder& folder, std::string_view file);

// The file beside a config that describes its quantization, if there is one.
absl::StatusOr<std::optional<NamedText>> ReadQuantConfig(const Folder& folder);

// Adds the headers of the checkpoint that `file` stands for.
absl::Status AddCheckpoint(const Folder& folder, std::string_view file, ModelFiles& files);

// Fails, naming the base model, if this is the config of a PEFT adapter.
absl::Status RefuseAdapter(const NamedText& config);

// Model::Create, except that a GGUF file's own metadata serves as its config where it can.
absl::StatusOr<Model> AssembleModel(ModelFiles files);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_SOURCE_MODEL_FILES_H_
