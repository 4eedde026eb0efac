#include "cuda/driver.h"

#include <dlfcn.h>

#include "absl/status/status.h"
#include "cuda/blas.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/status.h"

namespace blockfit {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;

constexpr auto kUnavailable = absl::StatusCode::kUnavailable;

auto ListWithInitResult(int result) {
  constexpr const char* kDriver = "tests/cuda/libfake_driver.so";
  *static_cast<int*>(dlsym(dlopen(kDriver, RTLD_NOW), "blockfit_init_result")) = result;
  return ListLocalGpus(kDriver);
}

TEST(ListLocalGpus, DescribesEachGpu) {
  EXPECT_THAT(ListWithInitResult(0),
              IsOkAndHolds(ElementsAre(
                  FieldsAre(0, "NVIDIA H200", 150'109'880'320, 9, 0, 0x4100),
                  FieldsAre(1, "NVIDIA GeForce RTX 4090", 25'250'627'584, 8, 9, 0x0100))));
}

TEST(ListLocalGpus, NamesWhatIsMissing) {
  EXPECT_THAT(ListLocalGpus("libabsent.so.1"), FailsWith(kUnavailable, "no NVIDIA driver"));
  EXPECT_THAT(ListLocalGpus("libm.so.6"), FailsWith(kUnavailable, "has no cuInit"));
  EXPECT_THAT(ListWithInitResult(100), FailsWith(kUnavailable, "finds no GPU"));
  EXPECT_THAT(ListWithInitResult(803), FailsWith(kUnavailable, "driver combination (error 803)"));
}

TEST(CheckFp8Multiply, RefusesWhatCublasLtLacks) {
  constexpr auto kRefused = absl::StatusCode::kFailedPrecondition;
  constexpr LinearShape kShape{.tokens = 8, .outputs = 24, .inputs = 32};
  using enum Fp8Format;
  EXPECT_OK(CheckFp8Multiply(8, 9, kShape, kE5M2, kE4M3));
  EXPECT_OK(CheckFp8Multiply(10, 0, kShape, kE4M3, kE5M2));
  EXPECT_THAT(CheckFp8Multiply(8, 6, kShape, kE4M3, kE4M3), FailsWith(kRefused, "has 8.6"));
  EXPECT_THAT(CheckFp8Multiply(9, 0, kShape, kE5M2, kE5M2), FailsWith(kRefused, "E4M3"));
  EXPECT_THAT(CheckFp8Multiply(9, 0, {8, 24, 40}, kE4M3, kE4M3), FailsWith(kRefused, "24 x 40"));
}

}  // namespace
}  // namespace blockfit
