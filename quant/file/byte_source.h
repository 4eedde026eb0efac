// Where the header readers get their bytes: a file or a server.

#ifndef BLOCKFIT_QUANT_FILE_BYTE_SOURCE_H_
#define BLOCKFIT_QUANT_FILE_BYTE_SOURCE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace blockfit {

class ByteSource {
 public:
  ByteSource(const ByteSource&) = delete;
  ByteSource& operator=(const ByteSource&) = delete;
  virtual ~ByteSource() = default;

  // What errors call it: a path, or a Hub id and a file.
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] int64_t size() const { return size_; }

  // A range that passes the end is an error, before anything is allocated.
  absl::Status ReadInto(int64_t offset, std::span<char> out);
  absl::StatusOr<std::string> Read(int64_t offset, int64_t length);

 protected:
  ByteSource(std::string name, int64_t size) : name_(std::move(name)), size_(size) {}

 private:
  // The range is inside the source, and not empty.
  virtual absl::Status Fill(int64_t offset, std::span<char> out) = 0;

  [[nodiscard]] absl::Status CheckRange(int64_t offset, int64_t length) const;

  std::string name_;
  int64_t size_;
};

// Follows symbolic links. Anything but a regular file is an error.
absl::StatusOr<std::unique_ptr<ByteSource>> OpenFile(const std::string& path);

// Fails if `start`, the first bytes of the file `name`, shows it to be one of the things that
// people end up with in place of a model's file: a Git LFS pointer, a web page or a PyTorch pickle.
absl::Status RefuseStandIn(std::string_view name, std::string_view start);

// Whether `name` stays inside the folder that it is relative to.
bool StaysInFolder(std::string_view name);

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_FILE_BYTE_SOURCE_H_
