// Writes a folder that appears whole or not at all.
//
// Files go into the hidden sibling ".NAME.partial". Commit syncs them and swaps that folder into
// place. An error or a CancellationScope removes it. After SIGKILL it stays, and the next run
// for that target clears it.

#ifndef BLOCKFIT_QUANT_FILE_OUTPUT_FOLDER_H_
#define BLOCKFIT_QUANT_FILE_OUTPUT_FOLDER_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "quant/base/file.h"

namespace blockfit {

using FileNames = absl::flat_hash_set<std::string>;

struct OutputOptions {
  // Replace a target that holds an earlier output and nothing else.
  bool force = false;
  // What will be written. Less free space than this is ResourceExhausted.
  int64_t bytes = 0;
  int64_t files = 0;
  // Files that are being read. A target that holds one is refused, even with `force`.
  std::vector<std::string> inputs;
  // Names the files of a folder that this writer recognises as its own earlier output. It is called
  // only on folders of regular files. Unset, it recognises none.
  std::function<FileNames(const std::string& folder)> earlier_output;
};

class OutputFolder {
 public:
  // Refuses what Create would, and changes nothing.
  static absl::Status Check(const std::string& target, const OutputOptions& options);

  // Makes every check that can be made before writing.
  static absl::StatusOr<std::unique_ptr<OutputFolder>> Create(const std::string& target,
                                                              const OutputOptions& options);

  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;
  ~OutputFolder();

  // Ends the previous file. `name` is new, and has no slash.
  absl::Status BeginFile(const std::string& name);
  absl::Status Append(std::span<const uint8_t> bytes);
  absl::Status Append(std::string_view text);
  // Moves the place that Append writes to.
  absl::Status Seek(int64_t offset);
  // BeginFile and Append.
  absl::Status AddFile(const std::string& name, std::string_view text);

  absl::Status Commit();

 private:
  OutputFolder(std::string target, OutputOptions options);

  absl::Status OpenDraft();
  absl::Status EndFile();

  DraftGuard guard_;
  std::string target_;
  std::string draft_;
  OutputOptions options_;
  int lock_ = -1;  // The draft folder, locked against another run for the same target.
  bool owns_draft_ = false;
  int file_ = -1;
  std::string file_name_;  // As it will be after Commit.
};

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_FILE_OUTPUT_FOLDER_H_
