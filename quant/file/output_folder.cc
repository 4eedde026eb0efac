#include "quant/file/output_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "quant/base/checked.h"
#include "quant/base/errors.h"
#include "quant/base/file.h"
#include "quant/base/status_macros.h"
#include "quant/base/units.h"

namespace blockfit {
namespace {

namespace fs = std::filesystem;

absl::Status Outcome(const fs::path& path, const std::error_code& error) {
  return error ? FileError(path.string(), error.value()) : absl::OkStatus();
}

// Absolute, without symbolic links or a trailing slash.
absl::StatusOr<fs::path> Resolve(const fs::path& path) {
  std::error_code error;
  fs::path resolved = fs::absolute(path, error);
  if (!error) resolved = fs::weakly_canonical(resolved, error);
  RETURN_IF_ERROR(Outcome(path, error));
  return resolved.has_filename() ? resolved : resolved.parent_path();
}

std::string Sibling(const fs::path& target, std::string_view ending) {
  return target.parent_path() / absl::StrCat(".", target.filename().string(), ending);
}

absl::StatusOr<std::vector<fs::directory_entry>> Entries(const fs::path& folder) {
  std::vector<fs::directory_entry> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    entries.push_back(*entry);
  }
  RETURN_IF_ERROR(Outcome(folder, error));
  return entries;
}

// An input counts as inside whether the file is there or only a link to it, as in the Hub's cache.
absl::Status CheckHoldsNoInput(const fs::path& target, const std::vector<std::string>& inputs) {
  for (const fs::path input : inputs) {
    ASSIGN_OR_RETURN(const fs::path file, Resolve(input));
    ASSIGN_OR_RETURN(const fs::path folder, Resolve(fs::path(".") / input.parent_path()));
    for (const fs::path& place : {file, folder}) {
      if (std::ranges::mismatch(target, place).in1 == target.end()) {
        return BadInput("{} holds the input {}; name another folder", target.string(),
                        input.string());
      }
    }
  }
  return absl::OkStatus();
}

absl::Status CheckReplaceable(const fs::path& target, const OutputOptions& options) {
  struct stat own = {};
  struct stat parent = {};
  if (stat(target.c_str(), &own) != 0) {
    return errno == ENOENT ? absl::OkStatus() : FileError(target.string(), errno);
  }
  if (!S_ISDIR(own.st_mode)) {
    return Error(absl::StatusCode::kAlreadyExists, "{} exists and is not a folder",
                 target.string());
  }
  RETURN_IF_ERROR(CheckHoldsNoInput(target, options.inputs));
  ASSIGN_OR_RETURN(const std::vector<fs::directory_entry> entries, Entries(target));
  for (const fs::directory_entry& entry : entries) {
    // No output has subfolders, so this is more likely a slip than an earlier result.
    if (std::error_code ignored; entry.is_directory(ignored)) {
      return Error(absl::StatusCode::kAlreadyExists,
                   "{} exists and holds the folder {}, so even --force does not replace it",
                   target.string(), entry.path().filename().string());
    }
  }
  if (!entries.empty() && !options.force) {
    return Error(absl::StatusCode::kAlreadyExists, "{} already exists; --force replaces it",
                 target.string());
  }
  if (stat(target.parent_path().c_str(), &parent) == 0 && parent.st_dev != own.st_dev) {
    return BadInput("{} is a mount point, which cannot be replaced whole; name a folder inside it",
                    target.string());
  }
  return absl::OkStatus();
}

absl::Status CheckSpace(const fs::path& target, const OutputOptions& options) {
  struct statvfs disk = {};
  if (statvfs(target.parent_path().c_str(), &disk) != 0) return FileError(target.string(), errno);
  // Some network and FUSE file systems report no size.
  if (disk.f_blocks == 0) return absl::OkStatus();
  const auto block = static_cast<int64_t>(disk.f_frsize);
  const int64_t free = (Checked(static_cast<int64_t>(disk.f_bavail)) * block).ValueOr(INT64_MAX);
  const int64_t needed = (Checked(options.files) * block + options.bytes).ValueOr(INT64_MAX);
  if (needed <= free) return absl::OkStatus();
  return Error(absl::StatusCode::kResourceExhausted,
               "{}: not enough space: the output needs {}, and the disk has {} free",
               target.string(), FormatBytes(needed), FormatBytes(free));
}

// Replaces `target` by `draft`. The old contents end up in `draft`, if anywhere.
int Swap(const std::string& draft, const std::string& target) {
  if (renameat2(AT_FDCWD, draft.c_str(), AT_FDCWD, target.c_str(), RENAME_EXCHANGE) == 0) return 0;
  if (errno != EINVAL && errno != ENOSYS) return errno;
  // NFS cannot exchange. A kill between the first two renames leaves both folders whole.
  const std::string previous = Sibling(target, ".previous");
  if (std::rename(target.c_str(), previous.c_str()) != 0) return errno;
  const int error = std::rename(draft.c_str(), target.c_str()) == 0 ? 0 : errno;
  static_cast<void>(std::rename(previous.c_str(), (error == 0 ? draft : target).c_str()));
  return error;
}

}  // namespace

absl::StatusOr<std::unique_ptr<OutputFolder>> OutputFolder::Create(const std::string& target,
                                                                   const OutputOptions& options) {
  if (target.empty()) return BadInput("the output folder's name is empty");
  ASSIGN_OR_RETURN(const fs::path path, Resolve(target));
  RETURN_IF_ERROR(CheckReplaceable(path, options));

  const std::string draft = Sibling(path, ".partial");
  std::error_code error;
  fs::create_directories(draft, error);
  RETURN_IF_ERROR(Outcome(path, error));
  const int lock = open(draft.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (lock < 0) return FileError(draft, errno);
  // Any other failure means that the file system has no locks.
  if (flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    close(lock);
    return Error(absl::StatusCode::kFailedPrecondition, "{} is being written by another run",
                 path.string());
  }
  std::unique_ptr<OutputFolder> folder(new OutputFolder(path, draft, lock, options.force));

  ASSIGN_OR_RETURN(const std::vector<fs::directory_entry> leftovers, Entries(draft));
  for (const fs::directory_entry& leftover : leftovers) {
    fs::remove(leftover, error);
    RETURN_IF_ERROR(Outcome(leftover, error));
  }
  RETURN_IF_ERROR(CheckSpace(path, options));
  return folder;
}

OutputFolder::OutputFolder(std::string target, std::string draft, int lock, bool force)
    : target_(std::move(target)), draft_(std::move(draft)), lock_(lock), force_(force) {}

OutputFolder::~OutputFolder() {
  if (file_ >= 0) close(file_);
  if (std::error_code ignored; owns_draft_) fs::remove_all(draft_, ignored);
  close(lock_);
}

absl::Status OutputFolder::BeginFile(const std::string& name) {
  RETURN_IF_ERROR(EndFile());
  file_name_ = absl::StrCat(target_, "/", name);
  file_ = openat(lock_, name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  return file_ < 0 ? FileError(file_name_, errno) : absl::OkStatus();
}

absl::Status OutputFolder::Append(std::span<const uint8_t> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(file_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return FileError(file_name_, errno);
    if (count > 0) bytes = bytes.subspan(count);
  }
  return absl::OkStatus();
}

absl::Status OutputFolder::Append(std::string_view text) {
  return Append(std::span(reinterpret_cast<const uint8_t*>(text.data()), text.size()));
}

absl::Status OutputFolder::Seek(int64_t offset) {
  return lseek(file_, offset, SEEK_SET) < 0 ? FileError(file_name_, errno) : absl::OkStatus();
}

absl::Status OutputFolder::AddFile(const std::string& name, std::string_view text) {
  RETURN_IF_ERROR(BeginFile(name));
  return Append(text);
}

absl::Status OutputFolder::EndFile() {
  if (file_ < 0) return absl::OkStatus();
  if (fsync(file_) != 0 || close(std::exchange(file_, -1)) != 0)
    return FileError(file_name_, errno);
  return absl::OkStatus();
}

absl::Status OutputFolder::Commit() {
  RETURN_IF_ERROR(EndFile());
  if (fsync(lock_) != 0 && errno != EINVAL) return FileError(target_, errno);
  // This succeeds if the target is absent or empty.
  if (std::rename(draft_.c_str(), target_.c_str()) == 0) {
    owns_draft_ = false;
    return absl::OkStatus();
  }
  const int error =
      force_ && (errno == ENOTEMPTY || errno == EEXIST) ? Swap(draft_, target_) : errno;
  return error == 0 ? absl::OkStatus() : FileError(target_, error);
}

}  // namespace blockfit
