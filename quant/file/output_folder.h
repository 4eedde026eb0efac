// Writes a folder that appears whole or not at all.
//
// Files go into the hidden sibling ".NAME.partial". Commit syncs them and swaps that folder into
// place. An error removes it; after a kill it stays, and the next run for that target clears it.

#ifndef BLOCKFIT_QUANT_FILE_OUTPUT_FOLDER_H_
#define BLOCKFIT_QUANT_FILE_OUTPUT_FOLDER_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace blockfit {

struct OutputOptions {
  // Replace a target that already holds files.
  bool force = false;
  // What will be written. Less free space than this is ResourceExhausted.
  int64_t bytes = 0;
  int64_t files = 0;
  // Files that are being read. A target that holds one is refused, even with `force`.
  std::vector<std::string> inputs;
};

class OutputFolder {
 public:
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
  OutputFolder(std::string target, std::string draft, int lock, bool force);

  absl::Status EndFile();

  std::string target_;
  std::string draft_;
  int lock_;  // The draft folder, locked against another run for the same target.
  bool force_;
  bool owns_draft_ = true;
  int file_ = -1;
  std::string file_name_;  // As it will be after Commit.
};

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_FILE_OUTPUT_FOLDER_H_
