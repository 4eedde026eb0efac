#include "quant/base/cancellation.h"

#include <thread>

#include "absl/status/status.h"
#include "gtest/gtest.h"

namespace blockfit {
namespace {

TEST(CancellationTest, StaysStoppedUntilTheScopeEnds) {
  {
    bool cancelled = false;
    const CancellationScope scope([&] { return cancelled; });
    EXPECT_TRUE(CheckCancelled().ok());
    EXPECT_FALSE(scope.stopped());
    cancelled = true;
    EXPECT_TRUE(absl::IsCancelled(CheckCancelled()));
    cancelled = false;
    EXPECT_TRUE(absl::IsCancelled(CheckCancelled()));
    EXPECT_TRUE(scope.stopped());
  }
  EXPECT_TRUE(CheckCancelled().ok());
}

TEST(CancellationTest, ReachesInnerScopesButNoOtherThread) {
  const CancellationScope outer([] { return true; });
  const CancellationScope inner([] { return false; });
  std::thread([] { EXPECT_TRUE(CheckCancelled().ok()); }).join();
  EXPECT_TRUE(absl::IsCancelled(CheckCancelled()));
  EXPECT_TRUE(inner.stopped());
}

}  // namespace
}  // namespace blockfit
