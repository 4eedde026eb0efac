// The CUDA kernels' bandwidth beside a device-to-device copy of the same tensor. `of_copy` is the
// bytes that a kernel must read and write in a second, over those that the copy does.

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <functional>
#include <list>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "benchmark/benchmark.h"
#include "cuda/device.h"
#include "cuda/open_gpu.h"
#include "fmt/format.h"
#include "planner/measure/resident_weight.h"
#include "planner/measure/weight_source.h"
#include "quant/base/status_macros.h"
#include "quant/cpu/options.h"

namespace blockfit {
namespace {

// Llama-3.1-8B's largest weight, which is over twice an H100's L2 cache.
constexpr int64_t kRows = 4096;
constexpr int64_t kColumns = 14'336;
constexpr int64_t kCount = kRows * kColumns;

using Work = std::function<absl::Status()>;

// The median of several batches of calls, made back to back.
absl::StatusOr<double> SecondsPerCall(Device& gpu, const Work& work) {
  constexpr int kCalls = 20;
  std::array<double, 15> batches{};
  for (double& seconds : batches) {
    ASSIGN_OR_RETURN(seconds, gpu.Time([&] {
      absl::Status status;
      for (int call = 0; call < kCalls; ++call) status.Update(work());
      return status;
    }));
  }
  std::ranges::sort(batches);
  return batches[batches.size() / 2] / kCalls;
}

// The benchmarks of one dtype, and the memory that they share.
class Suite {
 public:
  Suite(Device& gpu, Dtype dtype) : gpu_(gpu), dtype_(dtype), bytes_(DtypeBytes(dtype, kCount)) {}

  absl::Status Register() {
    ASSIGN_OR_RETURN(in_, gpu_.Allocate(bytes_));
    ASSIGN_OR_RETURN(out_, gpu_.Allocate(bytes_));
    ASSIGN_OR_RETURN(scratch_, gpu_.Allocate(Nf4ScratchBytes(kCount)));
    RETURN_IF_ERROR(
        RandomWeights(dtype_, 0, AvailableThreads())->Upload(WeightIn({}), gpu_, in_.get()));

    Add("copy", 2 * bytes_, copy_);
    RETURN_IF_ERROR(AddFormat("nf4", WeightFormat::Nf4(dtype_)));
    RETURN_IF_ERROR(AddFormat("int8", WeightFormat::Int8()));
    RETURN_IF_ERROR(AddFormat("fp8", {.layout = Layout::kFp8Tensor}));
    return AddFormat("fp8_transpose", {.layout = Layout::kFp8Tensor, .cached_transpose = true});
  }

  const absl::Status& status() const { return status_; }

 private:
  Weight WeightIn(const WeightFormat& format) const {
    return {.spec = &spec_, .format = format, .rows = kRows, .columns = kColumns};
  }

  absl::Status AddFormat(const std::string& name, const WeightFormat& format) {
    ASSIGN_OR_RETURN(ResidentWeight allocated, ResidentWeight::Allocate(gpu_, WeightIn(format)));
    const ResidentWeight* weight = &weights_.emplace_back(std::move(allocated));
    const ConstValues in{dtype_, in_.get(), kCount};
    const int64_t moved = bytes_ + BytesOf(format, kRows, kColumns).total();
    const Work quantize = [=, this] { return weight->Quantize(gpu_, in, scratch_.get()); };
    RETURN_IF_ERROR(quantize());
    if (format.layout == Layout::kFp8Tensor) {
      // Current scaling must see every value before it can write one.
      Add(name + "/current_scaling", moved + bytes_, quantize);
      Add(name + "/delayed_scaling", moved, [=, this] {
        return gpu_.CastToFp8(in, {.delayed_scale = 4000, .amax = scratch_.get<float>()},
                              weight->fp8());
      });
    } else {
      Add(name + "/quantize", moved, quantize);
    }
    if (!format.cached_transpose) {
      Add(name + "/dequantize", moved,
          [=, this] { return weight->Dequantize(gpu_, {dtype_, out_.get(), kCount}); });
    }
    return absl::OkStatus();
  }

  void Add(const std::string& name, int64_t moved_bytes, const Work& work) {
    benchmark::RegisterBenchmark(fmt::format("{}/{}", DtypeName(dtype_), name),
                                 [=, this](benchmark::State& state) {
                                   status_.Update(Run(state, moved_bytes, work));
                                   if (!status_.ok()) state.SkipWithError(status_.ToString());
                                 })
        ->UseManualTime()
        ->Iterations(1)
        ->Unit(benchmark::kMicrosecond);
  }

  absl::Status Run(benchmark::State& state, double moved_bytes, const Work& work) {
    ASSIGN_OR_RETURN(const double copy_seconds, SecondsPerCall(gpu_, copy_));
    ASSIGN_OR_RETURN(const double seconds, SecondsPerCall(gpu_, work));
    while (state.KeepRunning()) state.SetIterationTime(seconds);
    state.counters["GB/s"] = moved_bytes / seconds / 1e9;
    state.counters["of_copy"] = (moved_bytes / seconds) / (2.0 * bytes_ / copy_seconds);
    return absl::OkStatus();
  }

  Device& gpu_;
  Dtype dtype_;
  int64_t bytes_;
  TensorSpec spec_{.name = "weight"};
  DeviceBuffer in_;
  DeviceBuffer out_;
  DeviceBuffer scratch_;
  std::list<ResidentWeight> weights_;
  Work copy_ = [this] { return gpu_.Copy(out_.get(), in_.get(), bytes_); };
  absl::Status status_;
};

absl::Status RunSuites() {
  ASSIGN_OR_RETURN(const std::unique_ptr<Device> gpu, OpenGpu());
  benchmark::AddCustomContext("GPU", gpu->Name());
  std::list<Suite> suites;
  for (const Dtype dtype : {Dtype::kBfloat16, Dtype::kFloat16, Dtype::kFloat32}) {
    RETURN_IF_ERROR(suites.emplace_back(*gpu, dtype).Register());
  }
  benchmark::RunSpecifiedBenchmarks();
  for (const Suite& suite : suites) RETURN_IF_ERROR(suite.status());
  return absl::OkStatus();
}

}  // namespace
}  // namespace blockfit

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  const absl::Status status = blockfit::RunSuites();
  if (!status.ok()) fmt::println(stderr, "{}", status.message());
  return status.ok() ? 0 : 1;
}
