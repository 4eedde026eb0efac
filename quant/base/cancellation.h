// Lets a caller stop long work whose result it no longer wants.

#ifndef BLOCKFIT_QUANT_BASE_CANCELLATION_H_
#define BLOCKFIT_QUANT_BASE_CANCELLATION_H_

#include <functional>

#include "absl/status/status.h"

namespace blockfit {

// While this lives, work on the thread that created it fails with Cancelled once `cancelled`
// returns true. Scopes nest. Code that tries alternatives may take that error for one that does
// not fit, so discard any result if stopped() is true afterwards.
class CancellationScope {
 public:
  explicit CancellationScope(std::function<bool()> cancelled);
  ~CancellationScope();
  CancellationScope(const CancellationScope&) = delete;
  CancellationScope& operator=(const CancellationScope&) = delete;

  // Whether any work was told to stop. All later work in the scope is told so too.
  bool stopped() const { return stopped_; }

 private:
  friend absl::Status CheckCancelled();

  bool Poll();

  std::function<bool()> cancelled_;
  CancellationScope* outer_;
  bool stopped_ = false;
};

// Long loops call this about once a millisecond or more often, and return its error. Outside a
// scope it only reads one pointer.
absl::Status CheckCancelled();

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_BASE_CANCELLATION_H_
