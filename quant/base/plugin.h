#ifndef BLOCKFIT_QUANT_BASE_PLUGIN_H_
#define BLOCKFIT_QUANT_BASE_PLUGIN_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

// Parts that need heavy or optional libraries (CUDA, libcurl) are plugins, loaded only by the
// commands that use them. Build one with the `blockfit_plugin` rule, and list it in `data`.

// Marks a plugin's entry point, whose name must start with "blockfit_".
#define BLOCKFIT_EXPORT extern "C" __attribute__((visibility("default")))

namespace blockfit {

// Where a file that ships with blockfit is, given its path in the workspace: under its base name in
// the installed prefix's lib/, or else among the running program's Bazel runfiles.
absl::StatusOr<std::string> FindShippedFile(std::string_view workspace_path);

// The address of `symbol` in a plugin such as "cuda/libblockfit_cuda.so", which stays loaded.
// Unavailable, with the loader's reason, if the plugin or a library that it needs is missing.
absl::StatusOr<void*> LoadPlugin(std::string_view workspace_path, const char* symbol);

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_BASE_PLUGIN_H_
