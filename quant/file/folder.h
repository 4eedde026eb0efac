// A set of files that are read by name: a folder on disk, or a Hub repository.

#ifndef BLOCKFIT_QUANT_FILE_FOLDER_H_
#define BLOCKFIT_QUANT_FILE_FOLDER_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "quant/file/byte_source.h"

namespace blockfit {

// Safe to use from several threads.
class Folder {
 public:
  Folder() = default;
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  virtual ~Folder() = default;

  // What errors call the folder.
  [[nodiscard]] virtual std::string name() const = 0;
  // Whether the names of its sources are paths on this machine.
  [[nodiscard]] virtual bool local() const = 0;

  // Null if there is no such file. `file` must satisfy StaysInFolder.
  [[nodiscard]] virtual absl::StatusOr<std::unique_ptr<ByteSource>> Open(
      std::string_view file) const = 0;
  // The names of the files, sorted.
  [[nodiscard]] virtual absl::StatusOr<std::vector<std::string>> List() const = 0;
};

// An empty path is the working directory. Lists no subfolders.
std::unique_ptr<Folder> OpenFolder(std::string path);

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_FILE_FOLDER_H_
