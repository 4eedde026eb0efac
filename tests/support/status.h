#ifndef BLOCKFIT_TESTS_SUPPORT_STATUS_H_
#define BLOCKFIT_TESTS_SUPPORT_STATUS_H_

#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "quant/base/status_macros.h"

// Assertions on absl::Status and absl::StatusOr, which the prebuilt Abseil leaves out.

namespace blockfit {

inline absl::Status StatusOf(const absl::Status& status) { return status; }

template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

MATCHER_P(IsOkAndHolds, value, "") {
  return arg.ok() && ::testing::ExplainMatchResult(value, *arg, result_listener);
}

// An error with this code, whose message contains `text`.
MATCHER_P2(FailsWith, code, text, "") {
  return StatusOf(arg).code() == code && StatusOf(arg).message().find(text) != std::string::npos;
}

// InvalidArgument, with a message that contains `text`.
inline auto IsBadInput(std::string text) {
  return FailsWith(absl::StatusCode::kInvalidArgument, std::move(text));
}

}  // namespace blockfit

#define EXPECT_OK(...) EXPECT_EQ(::blockfit::StatusOf(__VA_ARGS__), absl::OkStatus())
#define ASSERT_OK(...) ASSERT_EQ(::blockfit::StatusOf(__VA_ARGS__), absl::OkStatus())

#define ASSERT_OK_AND_ASSIGN(target, ...) \
  BLOCKFIT_ASSERT_OK_AND_ASSIGN(BLOCKFIT_JOIN(blockfit_result_, __LINE__), target, __VA_ARGS__)

#define BLOCKFIT_ASSERT_OK_AND_ASSIGN(result, target, ...) \
  auto result = (__VA_ARGS__);                             \
  ASSERT_OK(result);                                       \
  target = *std::move(result)

#endif  // BLOCKFIT_TESTS_SUPPORT_STATUS_H_
