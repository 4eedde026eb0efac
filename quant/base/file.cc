#include "quant/base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "quant/base/errors.h"
#include "quant/base/units.h"

namespace blockfit {
namespace {

std::atomic<int> live_drafts = 0;

absl::StatusCode CodeForErrno(int error_number) {
  switch (error_number) {
    case ENOENT:
      return absl::StatusCode::kNotFound;
    case EACCES:
    case EPERM:
    case EROFS:
      return absl::StatusCode::kPermissionDenied;
    case EEXIST:
    case ENOTEMPTY:
      return absl::StatusCode::kAlreadyExists;
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
    case ENOTDIR:
      return absl::StatusCode::kInvalidArgument;
    case EDQUOT:
    case EFBIG:
    case ENOSPC:
      return absl::StatusCode::kResourceExhausted;
    default:
      return absl::StatusCode::kUnavailable;
  }
}

}  // namespace

absl::Status FileError(std::string_view path, int error_number) {
  return Error(CodeForErrno(error_number), "{}: {}", path,
               std::generic_category().message(error_number));
}

absl::StatusOr<std::string> ReadFile(const std::string& path, int64_t limit) {
  const bool standard_input = path == "-";
  const std::string name = standard_input ? "standard input" : path;
  const int file = standard_input ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return FileError(name, errno);
  const absl::Cleanup closer = [file] { close(file); };

  // Pipes have no size to ask for, so the limit is checked as the bytes arrive.
  std::string bytes;
  std::array<char, 16 * kKiB> chunk{};
  while (std::cmp_less_equal(bytes.size(), limit)) {
    const ssize_t count = read(file, chunk.data(), chunk.size());
    if (count == 0) return bytes;
    if (count > 0) bytes.append(chunk.data(), count);
    if (count < 0 && errno != EINTR) return FileError(name, errno);
  }
  return BadInput("{}: larger than the limit of {}", name, FormatBytes(limit));
}

absl::Status WriteFile(const std::string& path, std::string_view bytes) {
  std::string target = path;
  struct stat earlier = {};
  const bool exists = lstat(path.c_str(), &earlier) == 0;
  if (exists) {
    std::error_code error;
    target = std::filesystem::canonical(path, error);
    if (error || stat(target.c_str(), &earlier) != 0 || !S_ISREG(earlier.st_mode)) {
      return Error(absl::StatusCode::kAlreadyExists, "{} exists and is not a regular file", path);
    }
  }
  const DraftGuard guard;
  const std::string draft = absl::StrCat(target, ".partial-", getpid());
  std::FILE* file = std::fopen(draft.c_str(), "wxe");
  if (file == nullptr) return FileError(path, errno);
  const absl::Cleanup discard = [&] {
    static_cast<void>(std::fclose(file));
    unlink(draft.c_str());
  };
  // Some file systems have no permissions to keep.
  if (exists) static_cast<void>(fchmod(fileno(file), earlier.st_mode & ACCESSPERMS));
  if (std::fwrite(bytes.data(), 1, bytes.size(), file) != bytes.size() || std::fflush(file) != 0 ||
      fsync(fileno(file)) != 0 || std::rename(draft.c_str(), target.c_str()) != 0) {
    return FileError(path, errno);
  }
  return absl::OkStatus();
}

DraftGuard::DraftGuard() { ++live_drafts; }
DraftGuard::~DraftGuard() { --live_drafts; }

bool DraftGuard::AnyExists() { return live_drafts > 0; }

}  // namespace blockfit
