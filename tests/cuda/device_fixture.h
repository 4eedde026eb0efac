#ifndef BLOCKFIT_TESTS_CUDA_DEVICE_FIXTURE_H_
#define BLOCKFIT_TESTS_CUDA_DEVICE_FIXTURE_H_

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <random>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "cuda/device.h"
#include "cuda/open_gpu.h"
#include "gtest/gtest.h"
#include "quant/cpu/buffers.h"
#include "quant/cpu/reference.h"
#include "tests/support/status.h"

namespace blockfit {

using Bytes = std::vector<uint8_t>;
using DeviceOpener = absl::StatusOr<std::unique_ptr<Device>> (*)();

inline constexpr Dtype kKernelDtypes[] = {Dtype::kBfloat16, Dtype::kFloat16, Dtype::kFloat32};

template <typename T>
Bytes BytesOf(const T& values) {
  const auto* first = reinterpret_cast<const uint8_t*>(std::data(values));
  return {first, first + std::span(values).size_bytes()};
}

// Values on the host.
struct HostValues {
  HostValues(Dtype dtype, int64_t count)
      : dtype(dtype), count(count), bytes(DtypeBytes(dtype, count)) {}
  HostValues(Dtype dtype, const std::vector<float>& floats) : HostValues(dtype, floats.size()) {
    for (int64_t i = 0; i < count; ++i) reference::StoreValue(Write(), i, floats[i]);
  }

  ConstValues Read() const { return {dtype, bytes.data(), count}; }
  Values Write() { return {dtype, bytes.data(), count}; }

  Dtype dtype;
  int64_t count;
  Bytes bytes;
};

inline std::vector<float> NormalFloats(int64_t count, float deviation = 0.02F) {
  std::mt19937 generator(count);
  std::normal_distribution<float> normal(0, deviation);
  std::vector<float> floats(count);
  for (float& value : floats) value = normal(generator);
  return floats;
}

// Skips where the device cannot be opened, unless BLOCKFIT_REQUIRE_GPU is set.
class DeviceTest : public ::testing::TestWithParam<DeviceOpener> {
 protected:
  void SetUp() override {
    absl::StatusOr<std::unique_ptr<Device>> opened = GetParam()();
    // NOLINTNEXTLINE(concurrency-mt-unsafe)
    if (!opened.ok() && OnGpu() && std::getenv("BLOCKFIT_REQUIRE_GPU") == nullptr) {
      GTEST_SKIP() << opened.status().message();
    }
    ASSERT_OK_AND_ASSIGN(device_, std::move(opened));
  }

  static bool OnGpu() { return GetParam() == OpenGpu; }
  Device& device() { return *device_; }

  // A copy that ends where its allocation does, so that sanitizers see a read beyond it.
  const void* Input(const Bytes& bytes, int misalignment = 0) {
    uint8_t* data = Allocate(misalignment + std::ssize(bytes)) + misalignment;
    EXPECT_OK(device_->Upload(data, bytes.data(), bytes.size()));
    return data;
  }

  // Poisoned memory between two guards, for Holds.
  template <typename T = uint8_t>
  T* Output(int64_t bytes, int misalignment = 0) {
    const Bytes poison(kGuardBytes + misalignment + bytes + kGuardBytes, kPoison);
    uint8_t* data = Allocate(poison.size());
    EXPECT_OK(device_->Upload(data, poison.data(), poison.size()));
    return reinterpret_cast<T*>(data + kGuardBytes + misalignment);
  }

  template <typename T>
  std::vector<T> Download(const T* data, int64_t count) {
    std::vector<T> values(count);
    EXPECT_OK(device_->Download(values.data(), data, count * sizeof(T)));
    return values;
  }

  // Whether an Output has these bytes, to the last, and nothing was written around them.
  ::testing::AssertionResult Holds(const void* output, const Bytes& bytes) {
    Bytes expected(kGuardBytes + bytes.size() + kGuardBytes, kPoison);
    std::ranges::copy(bytes, expected.begin() + kGuardBytes);
    const Bytes got = Download(static_cast<const uint8_t*>(output) - kGuardBytes, expected.size());
    if (got == expected) return ::testing::AssertionSuccess();
    const auto [wrong, right] = std::ranges::mismatch(got, expected);
    return ::testing::AssertionFailure()
           << "byte " << wrong - got.begin() - kGuardBytes << " of " << bytes.size() << " is "
           << int{*wrong} << ", not " << int{*right};
  }

  uint8_t* Allocate(int64_t bytes) {
    return buffers_.emplace_back(device_->Allocate(bytes).value()).get<uint8_t>();
  }

 private:
  static constexpr int kGuardBytes = 256;
  static constexpr uint8_t kPoison = 0xA5;

  std::unique_ptr<Device> device_;
  std::vector<DeviceBuffer> buffers_;
};

}  // namespace blockfit

#endif  // BLOCKFIT_TESTS_CUDA_DEVICE_FIXTURE_H_
