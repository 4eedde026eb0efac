#include "quant/file/folder.h"

#include <algorithm>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "quant/base/file.h"
#include "quant/file/byte_source.h"

namespace blockfit {
namespace {

class LocalFolder final : public Folder {
 public:
  explicit LocalFolder(std::string path) : path_(std::move(path)) {}

  [[nodiscard]] std::string name() const override { return path_.empty() ? "." : path_.string(); }
  [[nodiscard]] bool local() const override { return true; }

  [[nodiscard]] absl::StatusOr<std::unique_ptr<ByteSource>> Open(
      std::string_view file) const override {
    absl::StatusOr<std::unique_ptr<ByteSource>> source = OpenFile(path_ / file);
    if (absl::IsNotFound(source.status())) return nullptr;
    return source;
  }

  [[nodiscard]] absl::StatusOr<std::vector<std::string>> List() const override {
    std::vector<std::string> names;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(name(), error), end; !error && entry != end;
         entry.increment(error)) {
      std::error_code broken_link;
      if (!entry->is_directory(broken_link)) names.push_back(entry->path().filename());
    }
    if (error) return FileError(name(), error.value());
    std::ranges::sort(names);
    return names;
  }

 private:
  std::filesystem::path path_;
};

}  // namespace

std::unique_ptr<Folder> OpenFolder(std::string path) {
  return std::make_unique<LocalFolder>(std::move(path));
}

}  // namespace blockfit
