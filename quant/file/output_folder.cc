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

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "quant/base/cancellation.h"
#include "quant/base/checked.h"
#include "quant/base/errors.h"
#include "quant/base/file.h"
#include "quant/base/status_macros.h"
#include "quant/base/units.h"

namespace blockfit {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDraftEnding = ".partial";

absl::Status Outcome(const fs::path& path, const std::error_code& error) {
  return error ? FileError(path.string(), error.value()) : absl::OkStatus();
}

// Absolute, without symbolic links or a trailing slash.
absl::StatusOr<fs::path> Resolve(const fs::path& path) {
  if (path.empty()) return BadInput("the output folder's name is empty");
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
  std::ranges::sort(entries);
  return entries;
}

// Compares inodes, so that no other path, symbolic link or hard link hides an input.
absl::Status CheckHoldsNoInput(const fs::path& folder, std::span<const fs::directory_entry> entries,
                               const std::vector<std::string>& inputs) {
  absl::flat_hash_map<std::pair<dev_t, ino_t>, std::string_view> by_inode;
  struct stat file = {};
  for (const std::string& input : inputs) {
    if (stat(input.c_str(), &file) == 0) by_inode[{file.st_dev, file.st_ino}] = input;
  }
  for (const fs::directory_entry& entry : entries) {
    if (stat(entry.path().c_str(), &file) != 0) continue;
    if (const auto input = by_inode.find({file.st_dev, file.st_ino}); input != by_inode.end()) {
      return BadInput("{} holds the input {}; name another folder", folder.string(), input->second);
    }
  }
  return absl::OkStatus();
}

absl::Status CheckAllIsEarlierOutput(const fs::path& folder,
                                     std::span<const fs::directory_entry> entries,
                                     const OutputOptions& options) {
  auto foreign = std::ranges::find_if(entries, [](const fs::directory_entry& entry) {
    std::error_code ignored;
    return !fs::is_regular_file(entry.symlink_status(ignored));
  });
  if (foreign == entries.end()) {
    const FileNames own = options.earlier_output ? options.earlier_output(folder) : FileNames();
    foreign = std::ranges::find_if(entries, [&](const fs::directory_entry& entry) {
      return !own.contains(entry.path().filename().string());
    });
  }
  if (foreign == entries.end()) return absl::OkStatus();
  return Error(absl::StatusCode::kAlreadyExists,
               "{} holds {}, which is not recognised as this command's earlier output, so even "
               "--force does not replace the folder; move that away, or name another folder",
               folder.string(), foreign->path().filename().string());
}

absl::Status CheckReplaceable(const fs::path& target, const OutputOptions& options) {
  struct stat own = {};
  struct stat parent = {};
  // Resolve has followed every link that leads somewhere.
  if (lstat(target.c_str(), &own) != 0) {
    return errno == ENOENT ? absl::OkStatus() : FileError(target.string(), errno);
  }
  if (!S_ISDIR(own.st_mode)) {
    return Error(absl::StatusCode::kAlreadyExists, "{} exists and is not a folder",
                 target.string());
  }
  ASSIGN_OR_RETURN(const std::vector<fs::directory_entry> entries, Entries(target));
  RETURN_IF_ERROR(CheckHoldsNoInput(target, entries, options.inputs));
  RETURN_IF_ERROR(CheckAllIsEarlierOutput(target, entries, options));
  if (!entries.empty() && !options.force) {
    return Error(absl::StatusCode::kAlreadyExists, "{} already exists; --force replaces it",
                 target.string());
  }
  // The earlier files could not be removed, and would stay behind in the hidden folder.
  if (!entries.empty() && access(target.c_str(), W_OK) != 0)
    return FileError(target.string(), errno);
  if (stat(target.parent_path().c_str(), &parent) == 0 && parent.st_dev != own.st_dev) {
    return BadInput("{} is a mount point, which cannot be replaced whole; name a folder inside it",
                    target.string());
  }
  return absl::OkStatus();
}

// Opens the target's draft folder, and locks it until the descriptor is closed.
absl::StatusOr<int> LockDraft(const fs::path& target) {
  const std::string draft = Sibling(target, kDraftEnding);
  const int lock = open(draft.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (lock < 0) return FileError(draft, errno);
  // Any other failure means that the file system has no locks.
  if (flock(lock, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return lock;
  close(lock);
  return Error(absl::StatusCode::kFailedPrecondition, "{} is being written by another run",
               target.string());
}

// The bytes that a killed run left in the draft folder, which the next run frees.
absl::StatusOr<int64_t> LeftoverBytes(const fs::path& target, const OutputOptions& options) {
  const absl::StatusOr<int> lock = LockDraft(target);
  if (absl::IsNotFound(lock.status())) return 0;
  RETURN_IF_ERROR(lock.status());
  close(*lock);
  const std::string draft = Sibling(target, kDraftEnding);
  ASSIGN_OR_RETURN(const std::vector<fs::directory_entry> entries, Entries(draft));
  RETURN_IF_ERROR(CheckHoldsNoInput(draft, entries, options.inputs));
  int64_t bytes = 0;
  for (const fs::directory_entry& entry : entries) {
    struct stat file = {};
    if (lstat(entry.path().c_str(), &file) != 0 || !S_ISREG(file.st_mode)) {
      return Error(absl::StatusCode::kAlreadyExists, "{} is in the way, and is not blockfit's",
                   entry.path().string());
    }
    bytes += file.st_blocks * S_BLKSIZE;
  }
  return bytes;
}

// The target's parents are made as needed, so this looks at the nearest that exists.
absl::Status CheckRoom(const fs::path& target, const OutputOptions& options, int64_t freed_bytes) {
  fs::path parent = target.parent_path();
  for (std::error_code ignored;
       !fs::exists(fs::symlink_status(parent, ignored)) && parent.has_relative_path();) {
    parent = parent.parent_path();
  }
  struct statvfs disk = {};
  if (access(parent.c_str(), W_OK | X_OK) != 0 || statvfs(parent.c_str(), &disk) != 0) {
    return FileError(target.string(), errno);
  }
  // Some network and FUSE file systems report no size.
  if (disk.f_blocks == 0) return absl::OkStatus();
  const auto block = static_cast<int64_t>(disk.f_frsize);
  const int64_t free =
      (Checked(static_cast<int64_t>(disk.f_bavail)) * block + freed_bytes).ValueOr(INT64_MAX);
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

absl::Status OutputFolder::Check(const std::string& target, const OutputOptions& options) {
  ASSIGN_OR_RETURN(const fs::path path, Resolve(target));
  RETURN_IF_ERROR(CheckReplaceable(path, options));
  ASSIGN_OR_RETURN(const int64_t freed_bytes, LeftoverBytes(path, options));
  return CheckRoom(path, options, freed_bytes);
}

absl::StatusOr<std::unique_ptr<OutputFolder>> OutputFolder::Create(const std::string& target,
                                                                   const OutputOptions& options) {
  RETURN_IF_ERROR(Check(target, options));
  ASSIGN_OR_RETURN(const fs::path path, Resolve(target));
  std::unique_ptr<OutputFolder> folder(new OutputFolder(path, options));
  RETURN_IF_ERROR(folder->OpenDraft());
  return folder;
}

OutputFolder::OutputFolder(std::string target, OutputOptions options)
    : target_(std::move(target)),
      draft_(Sibling(target_, kDraftEnding)),
      options_(std::move(options)) {}

OutputFolder::~OutputFolder() {
  if (file_ >= 0) close(file_);
  if (std::error_code ignored; owns_draft_) fs::remove_all(draft_, ignored);
  if (lock_ >= 0) close(lock_);
}

absl::Status OutputFolder::OpenDraft() {
  std::error_code error;
  fs::create_directories(draft_, error);
  RETURN_IF_ERROR(Outcome(target_, error));
  ASSIGN_OR_RETURN(lock_, LockDraft(target_));
  owns_draft_ = true;
  ASSIGN_OR_RETURN(const std::vector<fs::directory_entry> leftovers, Entries(draft_));
  for (const fs::directory_entry& leftover : leftovers) {
    fs::remove(leftover, error);
    RETURN_IF_ERROR(Outcome(leftover, error));
  }
  return absl::OkStatus();
}

absl::Status OutputFolder::BeginFile(const std::string& name) {
  RETURN_IF_ERROR(EndFile());
  file_name_ = absl::StrCat(target_, "/", name);
  file_ = openat(lock_, name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  return file_ < 0 ? FileError(file_name_, errno) : absl::OkStatus();
}

absl::Status OutputFolder::Append(std::span<const uint8_t> bytes) {
  while (!bytes.empty()) {
    RETURN_IF_ERROR(CheckCancelled());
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
  RETURN_IF_ERROR(CheckCancelled());
  // Someone may have put a file there during a long run.
  RETURN_IF_ERROR(CheckReplaceable(target_, options_));
  // This succeeds if the target is absent or empty.
  if (std::rename(draft_.c_str(), target_.c_str()) == 0) {
    owns_draft_ = false;
    return absl::OkStatus();
  }
  const int error =
      options_.force && (errno == ENOTEMPTY || errno == EEXIST) ? Swap(draft_, target_) : errno;
  return error == 0 ? absl::OkStatus() : FileError(target_, error);
}

}  // namespace blockfit
