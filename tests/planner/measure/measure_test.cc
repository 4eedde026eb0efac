#include "planner/measure/measure.h"

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "cuda/open_gpu.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "planner/measure/cpu_device.h"
#include "quant/base/units.h"
#include "tests/planner/measure/models.h"
#include "tests/support/status.h"

namespace blockfit {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Ge;
using ::testing::HasSubstr;
using ::testing::Le;

constexpr int64_t kHidden = 256;
constexpr int64_t kWidth = 768;
constexpr int64_t kLinear = 4 * kHidden * kHidden + 3 * kHidden * kWidth;
constexpr int64_t kNormBytes = 2 * kHidden * 2;

absl::StatusOr<MeasureResult> OnCpu(MeasureRequest request, const Progress& progress = {}) {
  request.device = DeviceChoice::kCpu;
  return Measure(SmallLlama(kHidden, kWidth), request, progress);
}

TEST(Measure, ConfirmsEachFormatOnTheCpu) {
  ASSERT_OK_AND_ASSIGN(const MeasureResult result, OnCpu({}));
  EXPECT_EQ(result.device, DeviceChoice::kCpu);
  EXPECT_EQ(result.granule_bytes, 4096);
  EXPECT_EQ(result.context_bytes, std::nullopt);
  EXPECT_EQ(Contradiction(result), "");
  ASSERT_EQ(result.results.size(), 3);
  for (const Measurement& measurement : result.results)
    EXPECT_EQ(measurement.unexplained_bytes(), 0);

  const Measurement& none = result.results[0];
  EXPECT_EQ(none.measured_bytes, 2 * kLinear + 2 * 4096);
  EXPECT_EQ(none.peak_bytes, none.measured_bytes);
  EXPECT_EQ(none.accuracy.relative_error, 0);

  // The errors are those of bitsandbytes on normal weights of these shapes.
  const Measurement& int8 = result.results[1];
  EXPECT_EQ(int8.measured_bytes, kLinear + 9 * 4096);
  EXPECT_EQ(int8.peak_bytes, int8.measured_bytes + 2 * kHidden * kWidth);
  EXPECT_NEAR(int8.accuracy.relative_error, 0.0074, 0.0002);

  const Measurement& nf4 = result.results[2];
  EXPECT_NEAR(nf4.accuracy.relative_error, 0.0920, 0.0005);
  EXPECT_EQ(nf4.kernel_input_bytes, 2 * kLinear);
  EXPECT_GT(nf4.quantize_seconds, 0);
  EXPECT_EQ(nf4.accuracy.output_error, std::nullopt);
}

TEST(Measure, CatchesAWrongEstimate) {
  ASSERT_OK_AND_ASSIGN(MeasureResult result, OnCpu({.format = {.quant = Quant::kNf4}}));
  ASSERT_EQ(Contradiction(result), "");
  // Petals' flat 4.25 bits are too many, and 4 bits with no scales too few.
  for (const double bits : {4.25, 4.0}) {
    result.results[0].estimated_bytes = static_cast<int64_t>(kLinear * bits / 8) + kNormBytes;
    EXPECT_THAT(Contradiction(result), HasSubstr("nf4 was estimated at")) << bits;
  }
}

TEST(Measure, CountsMemoryOnlyOnceItIsWritten) {
  const std::unique_ptr<Device> cpu = OpenCpu(1);
  {
    ASSERT_OK_AND_ASSIGN(const DeviceBuffer buffer, cpu->Allocate(8 * kMiB));
    EXPECT_THAT(cpu->UsedBytes(), IsOkAndHolds(0));
    ASSERT_OK(cpu->Clear(buffer.get(), 4097));
    EXPECT_THAT(cpu->UsedBytes(), IsOkAndHolds(8192));
  }
  EXPECT_THAT(cpu->UsedBytes(), IsOkAndHolds(0));
}

TEST(Measure, CountsFp8sCopies) {
  for (const auto& [transpose, high_precision, width] :
       {std::tuple{false, false, 1}, {true, false, 2}, {false, true, 3}, {true, true, 4}}) {
    ASSERT_OK_AND_ASSIGN(const MeasureResult result,
                         OnCpu({.format = {.quant = Quant::kFp8,
                                           .fp8_transpose = transpose,
                                           .fp8_high_precision = high_precision}}));
    EXPECT_EQ(result.results[0].measured_bytes, width * kLinear + 9 * 4096);
    EXPECT_EQ(result.results[0].unexplained_bytes(), 0);
    EXPECT_NEAR(result.results[0].accuracy.relative_error, 0.0265, 0.0005);
  }
}

TEST(Measure, ConfirmsBlocksWithExpertsFusedWeightsAndRecurrence) {
  for (
      const std::string_view config : {
          R"({"model_type": "gpt_oss", "hidden_size": 24, "intermediate_size": 20, "head_dim": 8,
               "num_attention_heads": 3, "num_key_value_heads": 1, "num_local_experts": 5,
               "num_hidden_layers": 2, "vocab_size": 32})",
          R"({"model_type": "mamba", "hidden_size": 33, "num_hidden_layers": 1, "vocab_size": 32})",
      }) {
    ASSERT_OK_AND_ASSIGN(const Model model, Model::FromConfig(config));
    ASSERT_OK_AND_ASSIGN(const MeasureResult result,
                         MeasureOn(*OpenCpu(1), model, {.format = {.dtype = Dtype::kFloat32}}));
    for (const Measurement& measurement : result.results) {
      EXPECT_EQ(measurement.unexplained_bytes(), 0) << config;
    }
  }
}

TEST(Measure, DependsOnTheSeedAndNotOnTheThreads) {
  const auto error = [](uint64_t seed, int threads) {
    return OnCpu({.format = {.quant = Quant::kNf4}, .seed = seed, .threads = threads})
        ->results[0]
        .accuracy.relative_error;
  };
  EXPECT_EQ(error(1, 1), error(1, 3));
  EXPECT_NE(error(1, 1), error(2, 1));
}

TEST(Measure, ReportsProgressUpToItsTotal) {
  std::vector<std::string> labels;
  int64_t last = -1;
  int64_t whole = 0;
  ASSERT_OK(OnCpu({}, [&](std::string_view label, int64_t done, int64_t total) {
    EXPECT_THAT(done, AllOf(Ge(last + 1), Le(total)));
    labels.emplace_back(label);
    last = done;
    whole = total;
  }));
  EXPECT_EQ(last, whole);
  EXPECT_THAT(labels, Contains("nf4: loading mlp.up_proj.weight"));
}

TEST(Measure, RefusesWhatItCannotDo) {
  EXPECT_THAT(OnCpu({.block = 2}), IsBadInput("blocks are 0 to 1"));
  EXPECT_THAT(OnCpu({.format = {.dtype = Dtype::kFloat64}}), IsBadInput("not float64"));
  EXPECT_THAT(OnCpu({.real_weights = true}), IsBadInput("needs a checkpoint"));
  EXPECT_THAT(Measure(SmallLlama(1 << 22, 1 << 22), {.device = DeviceChoice::kCpu}),
              FailsWith(absl::StatusCode::kResourceExhausted, "the host has"));
}

TEST(Measure, SaysWhyItHasNoGpu) {
  const absl::Status missing = OpenGpu().status();
  if (missing.ok()) GTEST_SKIP() << "this machine has a GPU";
  const Model model = SmallLlama(8, 8);
  EXPECT_THAT(Measure(model, {.device = DeviceChoice::kCuda}),
              FailsWith(absl::StatusCode::kUnavailable, missing.message()));
  ASSERT_OK_AND_ASSIGN(const MeasureResult result, Measure(model, {}));
  EXPECT_EQ(result.device, DeviceChoice::kCpu);
  EXPECT_THAT(result.notes, Contains(HasSubstr(missing.message())));
}

}  // namespace
}  // namespace blockfit
