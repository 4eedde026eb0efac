#include "quant/file/byte_source.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/cleanup/cleanup.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "quant/base/errors.h"
#include "quant/base/file.h"
#include "quant/base/status_macros.h"
#include "quant/base/units.h"

namespace blockfit {
namespace {

class FileSource final : public ByteSource {
 public:
  FileSource(std::string path, int64_t size, int descriptor)
      : ByteSource(std::move(path), size), descriptor_(descriptor) {}
  FileSource(const FileSource&) = delete;
  FileSource& operator=(const FileSource&) = delete;
  ~FileSource() override { close(descriptor_); }

 private:
  absl::Status Fill(int64_t offset, std::span<char> out) override {
    while (!out.empty()) {
      const ssize_t count = pread(descriptor_, out.data(), out.size(), offset);
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) return FileError(name(), errno);
      if (count == 0) return Error(absl::StatusCode::kDataLoss, "{} shrank while in use", name());
      out = out.subspan(count);
      offset += count;
    }
    return absl::OkStatus();
  }

  int descriptor_;
};

}  // namespace

absl::Status ByteSource::CheckRange(int64_t offset, int64_t length) const {
  if (offset >= 0 && length >= 0 && offset <= size_ - length) return absl::OkStatus();
  return BadInput("{}: truncated: the file ends after {}; download it again", name_,
                  FormatCount(size_, "byte"));
}

absl::Status ByteSource::ReadInto(int64_t offset, std::span<char> out) {
  RETURN_IF_ERROR(CheckRange(offset, std::ssize(out)));
  return out.empty() ? absl::OkStatus() : Fill(offset, out);
}

absl::StatusOr<std::string> ByteSource::Read(int64_t offset, int64_t length) {
  RETURN_IF_ERROR(CheckRange(offset, length));
  std::string bytes(length, '\0');
  RETURN_IF_ERROR(ReadInto(offset, bytes));
  return bytes;
}

absl::StatusOr<std::unique_ptr<ByteSource>> OpenFile(const std::string& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return FileError(path, errno);
  absl::Cleanup closer = [descriptor] { close(descriptor); };
  struct stat about = {};
  if (fstat(descriptor, &about) != 0) return FileError(path, errno);
  if (!S_ISREG(about.st_mode)) return BadInput("{}: not a regular file", path);
  std::move(closer).Cancel();
  return std::make_unique<FileSource>(path, about.st_size, descriptor);
}

absl::Status RefuseStandIn(std::string_view name, std::string_view start) {
  const std::string_view text =
      absl::StripLeadingAsciiWhitespace(absl::StripPrefix(start, "\xEF\xBB\xBF"));
  if (text.starts_with("version https://git-lfs")) {
    return BadInput("{}: a Git LFS pointer, not the file itself; run `git lfs pull`", name);
  }
  for (const std::string_view tag : {"<!doctype", "<html", "<head", "<body", "<?xml", "<!--"}) {
    if (absl::StartsWithIgnoreCase(text, tag)) {
      return BadInput(
          "{}: a web page (HTML), not the file itself; download it from its /resolve/ address, "
          "not its /blob/ one",
          name);
    }
  }
  if (start.starts_with("PK\x03\x04")) {
    return BadInput(
        "{}: a zip archive, such as a PyTorch pickle; only safetensors and GGUF checkpoints are "
        "read, so name the model's config.json instead",
        name);
  }
  return absl::OkStatus();
}

bool StaysInFolder(std::string_view name) {
  if (name.empty() || name.starts_with('/') || absl::StrContains(name, '\0')) return false;
  return !absl::c_linear_search(absl::StrSplit(name, absl::ByAnyChar("/\\")), "..");
}

}  // namespace blockfit
