#include "quant/base/cancellation.h"

#include <functional>
#include <utility>

#include "absl/status/status.h"

namespace blockfit {
namespace {

thread_local CancellationScope* innermost_scope = nullptr;

}  // namespace

CancellationScope::CancellationScope(std::function<bool()> cancelled)
    : cancelled_(std::move(cancelled)), outer_(std::exchange(innermost_scope, this)) {}

CancellationScope::~CancellationScope() { innermost_scope = outer_; }

bool CancellationScope::Poll() {
  stopped_ = stopped_ || (outer_ != nullptr && outer_->Poll()) || cancelled_();
  return stopped_;
}

absl::Status CheckCancelled() {
  if (innermost_scope == nullptr || !innermost_scope->Poll()) return absl::OkStatus();
  return absl::CancelledError("the work was cancelled");
}

}  // namespace blockfit
