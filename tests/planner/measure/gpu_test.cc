// The GPU's side of a measurement, under the CPU shim.

#include <cstdint>
#include <memory>

#include "absl/status/status.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "planner/measure/cpu_device.h"
#include "planner/measure/load.h"
#include "planner/measure/measure.h"
#include "tests/cuda/shim/shim.h"
#include "tests/planner/measure/models.h"
#include "tests/support/status.h"

namespace blockfit {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Optional;

class MeasureOnShim : public ::testing::Test {
 protected:
  void SetUp() override { machine = {}; }

  static absl::StatusOr<MeasureResult> MeasureIn(const Model& model, Quant quant) {
    ASSIGN_OR_RETURN(const std::unique_ptr<Device> gpu, cuda::OpenCurrentGpu());
    return MeasureOn(*gpu, model, {.format = {.quant = quant}});
  }

  shim::Machine& machine = shim::TheMachine();
};

TEST_F(MeasureOnShim, AgreesWithTheCpuAndShowsTheDriversShare) {
  const Model model = SmallLlama(32, 48);
  ASSERT_OK_AND_ASSIGN(const MeasureResult gpu, MeasureIn(model, Quant::kAuto));
  ASSERT_OK_AND_ASSIGN(const MeasureResult cpu, MeasureOn(*OpenCpu(1), model, {}));
  EXPECT_EQ(gpu.device, DeviceChoice::kCuda);
  EXPECT_EQ(gpu.granule_bytes, machine.granule);
  EXPECT_THAT(gpu.context_bytes, Optional(machine.context_bytes));
  EXPECT_THAT(gpu.cublas_bytes, Optional(machine.workspace_bytes));
  EXPECT_EQ(gpu.results[0].rounding_bytes, 2 * (512 - 64));
  for (int i = 0; i < 3; ++i) {
    const Accuracy& accuracy = gpu.results[i].accuracy;
    EXPECT_EQ(gpu.results[i].unexplained_bytes(), 0);
    EXPECT_EQ(accuracy.relative_error, cpu.results[i].accuracy.relative_error);
    // With independent inputs, outputs are as wrong as the weights are.
    EXPECT_NEAR(accuracy.output_error.value(), accuracy.relative_error,
                0.1 * accuracy.relative_error);
  }
}

TEST_F(MeasureOnShim, MultipliesInFp8WhereTheGpuCan) {
  ASSERT_OK_AND_ASSIGN(const MeasureResult hopper, MeasureIn(SmallLlama(32, 48), Quant::kFp8));
  const Accuracy& accuracy = hopper.results[0].accuracy;
  // The input is rounded too, which adds as much variance again.
  EXPECT_NEAR(accuracy.fp8_output_error.value() / accuracy.output_error.value(), 1.41, 0.1);

  machine.compute_major = 8;
  ASSERT_OK_AND_ASSIGN(const MeasureResult ampere, MeasureIn(SmallLlama(16, 16), Quant::kFp8));
  EXPECT_EQ(ampere.results[0].accuracy.fp8_output_error, std::nullopt);
  EXPECT_THAT(ampere.notes, ElementsAre(HasSubstr("leaves these to the defaults"),
                                        HasSubstr("needs compute capability 8.9")));
}

TEST_F(MeasureOnShim, RefusesBeforeAllocating) {
  EXPECT_THAT(MeasureIn(SmallLlama(16'384, 16'384), Quant::kAuto),
              FailsWith(absl::StatusCode::kResourceExhausted, "the GPU has 1023.0 MiB free"));
  EXPECT_EQ(machine.allocations, 0);

  machine.compute_major = 7;
  EXPECT_THAT(MeasureIn(SmallLlama(8, 8), Quant::kAuto),
              FailsWith(absl::StatusCode::kUnavailable, "has 7.0"));
}

// Every step of a measurement, on a block of one weight.
absl::Status MeasureOneWeight(WeightSource& source, const WeightFormat& format) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Device> gpu, cuda::OpenCurrentGpu());
  const TensorSpec spec{.name = "weight", .kind = TensorKind::kLinear};
  const Weight weights[] = {{.spec = &spec, .format = format, .rows = 8, .columns = 16}};
  const Workbench bench{*gpu, source, 1, [](auto, auto) {}};
  RETURN_IF_ERROR(ProbeRounding(*gpu, weights, /*granule=*/512).status());
  {
    ASSIGN_OR_RETURN(const LoadedBlock block, LoadBlock(bench, weights));
    RETURN_IF_ERROR(MeasureAccuracy(bench, block.weights).status());
  }
  return gpu->UsedBytes().status();
}

TEST_F(MeasureOnShim, AnyFailingCallIsReportedAndLeavesNothingAllocated) {
  const auto source = RandomWeights(Dtype::kBfloat16, 0, 1);
  for (const WeightFormat& format : {WeightFormat::Nf4(Dtype::kBfloat16), WeightFormat::Int8(),
                                     WeightFormat{.layout = Layout::kFp8Tensor}}) {
    machine = {.runs_kernels = false};
    ASSERT_OK(MeasureOneWeight(*source, format));
    const int calls = machine.calls;
    for (int call = 0; call < calls; ++call) {
      machine = {.runs_kernels = false, .failing_call = call};
      ASSERT_THAT(MeasureOneWeight(*source, format),
                  FailsWith(absl::StatusCode::kUnavailable, "the shim's error"))
          << call << " of " << calls;
      ASSERT_EQ(machine.live_objects, 0);
    }
  }
}

}  // namespace
}  // namespace blockfit
