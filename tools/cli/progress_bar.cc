#include "tools/cli/progress_bar.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

#include "fmt/format.h"
#include "quant/base/text.h"

namespace blockfit {
namespace {

constexpr const char* kClearLine = "\r\x1b[K";
constexpr int kCells = 24;
constexpr std::chrono::milliseconds kTerminalPause{100};
constexpr std::chrono::milliseconds kLogPause{5000};

}  // namespace

ProgressBar::ProgressBar() : terminal_(isatty(STDERR_FILENO) != 0) {}

ProgressBar::~ProgressBar() {
  if (terminal_ && drawn_) std::fputs(kClearLine, stderr);
}

void ProgressBar::Update(std::string_view label, int64_t done, int64_t total) {
  const auto now = std::chrono::steady_clock::now();
  if (total <= 0 || now - last_ < (terminal_ ? kTerminalPause : kLogPause)) return;
  last_ = now;
  drawn_ = true;
  const double share = std::clamp(static_cast<double>(done) / static_cast<double>(total), 0.0, 1.0);
  const std::string line =
      fmt::format("[{:<{}}] {:3.0f}% {:.46}", std::string(static_cast<int>(share * kCells), '#'),
                  kCells, share * 100, Printable(label));
  std::fputs((terminal_ ? kClearLine + line : line + "\n").c_str(), stderr);
}

}  // namespace blockfit
