// Reads `docker run`, and the images that engines are published in.

#ifndef BLOCKFIT_TOOLS_API_COMMAND_LINE_CONTAINER_H_
#define BLOCKFIT_TOOLS_API_COMMAND_LINE_CONTAINER_H_

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "planner/budget/request.h"

namespace blockfit {

// The engine of one of its makers' images, with the version if the tag has one.
std::optional<Engine> EngineOfImage(std::string_view image);

// A `docker run` or `podman run`, up to and including its image.
struct Container {
  size_t begin = 0;
  size_t end = 0;
  std::string image;
  std::string entrypoint;              // Empty for the image's own.
  std::vector<std::string> variables;  // NAME=VALUE.
  std::vector<std::pair<std::string, std::string>>
      mounts;  // The host's path, then the container's.

  // `word`, with a mounted path in it replaced by the host's, where the files can be read.
  std::string OnHost(std::string_view word) const;
};

// Unset if `words` start no container.
absl::StatusOr<std::optional<Container>> FindContainer(const std::vector<std::string>& words);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_COMMAND_LINE_CONTAINER_H_
