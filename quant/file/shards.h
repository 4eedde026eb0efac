// Finds the files of a checkpoint, and reads all their headers.

#ifndef BLOCKFIT_QUANT_FILE_SHARDS_H_
#define BLOCKFIT_QUANT_FILE_SHARDS_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "quant/file/checkpoint.h"
#include "quant/file/folder.h"

namespace blockfit {

// The file that stands for the checkpoint in a folder, or none if it has no weights that can be
// read. transformers' own names come first. Failing those there must be just one checkpoint, or
// just one whose name has `choice` as a part ("Q4_K_M"); the error lists the candidates.
absl::StatusOr<std::optional<std::string>> FindCheckpoint(const Folder& folder,
                                                          std::string_view choice = {});

// `file` is a safetensors or GGUF file, any one shard of either, or a safetensors index.
absl::StatusOr<Checkpoint> ReadCheckpoint(const Folder& folder, std::string_view file);

// Whether the name ends as one of those files does.
bool IsCheckpointName(std::string_view file);

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_FILE_SHARDS_H_
