#ifndef BLOCKFIT_TOOLS_CLI_PROGRESS_BAR_H_
#define BLOCKFIT_TOOLS_CLI_PROGRESS_BAR_H_

#include <chrono>
#include <cstdint>
#include <string_view>

namespace blockfit {

// Shows long work on standard error: one line redrawn on a terminal, and an occasional line in a
// log. Short work shows nothing.
class ProgressBar {
 public:
  ProgressBar();
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  void Update(std::string_view label, int64_t done, int64_t total);

 private:
  bool terminal_;
  bool drawn_ = false;
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_CLI_PROGRESS_BAR_H_
