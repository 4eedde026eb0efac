// Recovers a config from a GGUF file's metadata, so that the model's cache can be sized too.

#ifndef BLOCKFIT_PLANNER_CHECKPOINT_GGUF_CONFIG_H_
#define BLOCKFIT_PLANNER_CHECKPOINT_GGUF_CONFIG_H_

#include <optional>
#include <string>

#include "quant/file/checkpoint.h"

namespace blockfit {

// The text of a config.json, or none if the architecture has no counterpart here. Metadata leaves
// some switches out, so hold the result against the tensors before relying on it.
std::optional<std::string> ConfigFromGguf(const Checkpoint& checkpoint);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_CHECKPOINT_GGUF_CONFIG_H_
