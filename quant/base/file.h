#ifndef BLOCKFIT_QUANT_BASE_FILE_H_
#define BLOCKFIT_QUANT_BASE_FILE_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "quant/base/limits.h"

namespace blockfit {

// "PATH: No such file or directory". A wrong path is bad input; a failing or full disk is not.
absl::Status FileError(std::string_view path, int error_number);

// A small file's bytes; "-" is standard input. More than `limit` bytes is an error.
absl::StatusOr<std::string> ReadFile(const std::string& path, int64_t limit = kMaxConfigBytes);

// Writes a small file whole or not at all. It replaces an earlier regular file, which a symbolic
// link may lead to, and refuses anything else, such as a pipe or a device.
absl::Status WriteFile(const std::string& path, std::string_view bytes);

// Exists while a half-written output is on disk, so that a program can let the writer remove it
// before it dies of a signal. The libraries install no signal handlers themselves.
class DraftGuard {
 public:
  DraftGuard();
  DraftGuard(const DraftGuard&) = delete;
  DraftGuard& operator=(const DraftGuard&) = delete;
  ~DraftGuard();

  // Safe in a signal handler.
  static bool AnyExists();
};

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_BASE_FILE_H_
