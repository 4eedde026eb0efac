// Times each CPU kernel on a 4096 x 14336 bfloat16 tensor, a Llama-3-8B MLP
// weight, into existing buffers. Every iteration also times a memcpy of that
// tensor on as many threads; `x_memcpy` is the ratio of the two best times.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <random>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "benchmark/benchmark.h"
#include "quant/base/rounding.h"
#include "quant/cpu/buffers.h"
#include "quant/cpu/half.h"
#include "quant/cpu/kernels.h"
#include "quant/cpu/options.h"
#include "quant/cpu/parallel.h"
#include "quant/layout/blockwise.h"
#include "quant/layout/code_tables.h"
#include "quant/layout/dtype.h"
#include "quant/layout/fp8.h"

namespace blockfit {
namespace {

constexpr int64_t kRows = 4096;
constexpr int64_t kValues = kRows * 14336;
constexpr int kIterations = 5;
constexpr int kMostThreads = 8;

template <typename Work>
double Seconds(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

class Workload {
 public:
  using Kernel = std::function<absl::Status(const CpuOptions&)>;

  Workload() {
    // A prime period, so that no two blocks or rows are alike.
    constexpr int64_t kPeriod = 1'000'003;
    std::seed_seq seed{1};
    std::mt19937 generator(seed);
    std::normal_distribution<float> normal(0, 0.02F);
    for (int64_t i = 0; i < kValues; ++i) {
      weights_[i] = i < kPeriod ? Bfloat16Bits(normal(generator)) : weights_[i - kPeriod];
    }
  }

  // Each decoder follows the encoder that fills its input.
  std::vector<std::pair<std::string, Kernel>> Kernels() {
    const ConstValues in{Dtype::kBfloat16, weights_.data(), kValues};
    const Values out{Dtype::kBfloat16, restored_.data(), kValues};
    const Nf4Buffers nf4{nibbles_, nf4_absmax_, nested_absmax_};
    constexpr Fp8Format kFormat = Fp8Format::kE4M3;
    constexpr float kScale = 4096;
    return {
        {"nf4_quantize", [=](const CpuOptions& cpu) { return QuantizeNf4(in, nf4, cpu).status(); }},
        {"nf4_dequantize",
         [=](const CpuOptions& cpu) { return DequantizeNf4(nf4.WithOffset(0.05F), out, cpu); }},
        {"int8_quantize",
         [=, this](const CpuOptions& cpu) { return QuantizeInt8(in, int8_, row_absmax_, cpu); }},
        {"int8_dequantize",
         [=, this](const CpuOptions& cpu) { return DequantizeInt8(int8_, row_absmax_, out, cpu); }},
        {"blockwise_quantize",
         [=, this](const CpuOptions& cpu) {
           return QuantizeBlockwise8Bit(in, codes_, block_absmax_, cpu);
         }},
        {"blockwise_dequantize",
         [=, this](const CpuOptions& cpu) {
           return DequantizeBlockwise8Bit(codes_, block_absmax_, kDynamicMap, out, cpu);
         }},
        {"fp8_cast",
         [=, this](const CpuOptions& cpu) {
           return CastToFp8(in, kFormat, kScale, codes_, cpu).status();
         }},
        {"fp8_cast_back",
         [=, this](const CpuOptions& cpu) {
           return CastFromFp8(codes_, kFormat, 1 / kScale, out, cpu);
         }},
        {"fp8_cast_transpose",
         [=, this](const CpuOptions& cpu) {
           return CastTransposeToFp8(in, kRows, kFormat, kScale, codes_, transposed_, cpu).status();
         }},
    };
  }

  // One large copy for each thread, which lets libc bypass the cache.
  void Copy(int threads) {
    ParallelFor(kValues, CeilDiv(kValues, threads), threads, [&](int64_t first, int64_t end) {
      std::memcpy(&restored_[first], &weights_[first], (end - first) * sizeof(uint16_t));
    });
  }

 private:
  static constexpr FourBitLayout kNf4{.elements = kValues};

  std::vector<uint16_t> weights_ = std::vector<uint16_t>(kValues);
  std::vector<uint16_t> restored_ = std::vector<uint16_t>(kValues);
  std::vector<uint8_t> nibbles_ = std::vector<uint8_t>(kNf4.code_bytes());
  std::vector<uint8_t> nf4_absmax_ = std::vector<uint8_t>(kNf4.blocks());
  std::vector<float> nested_absmax_ = std::vector<float>(kNf4.nested_blocks());
  std::vector<int8_t> int8_ = std::vector<int8_t>(kValues);
  std::vector<float> row_absmax_ = std::vector<float>(kRows);
  std::vector<uint8_t> codes_ = std::vector<uint8_t>(kValues);
  std::vector<uint8_t> transposed_ = std::vector<uint8_t>(kValues);
  std::vector<float> block_absmax_ =
      std::vector<float>(Blockwise8BitLayout{.elements = kValues}.blocks());
};

void TimeBesideCopy(benchmark::State& state, Workload& workload, const Workload::Kernel& kernel,
                    const CpuOptions& cpu) {
  double best_copy = INFINITY;
  double best_kernel = INFINITY;
  while (state.KeepRunning()) {
    best_copy = std::min(best_copy, Seconds([&] { workload.Copy(cpu.threads); }));
    absl::Status status;
    const double seconds = Seconds([&] { status = kernel(cpu); });
    if (!status.ok()) state.SkipWithError(status.ToString());
    state.SetIterationTime(seconds);
    best_kernel = std::min(best_kernel, seconds);
  }
  state.counters["memcpy_ms"] = 1000 * best_copy;
  state.counters["x_memcpy"] = best_kernel / best_copy;
}

void RegisterAll(Workload& workload) {
  for (InstructionSet set : SupportedInstructionSets()) {
    const bool baseline = set == InstructionSet::kBaseline;
    const int most = baseline ? 1 : std::min(AvailableThreads(), kMostThreads);
    for (int threads : std::set{1, most}) {
      for (const auto& [name, kernel] : workload.Kernels()) {
        benchmark::RegisterBenchmark(
            absl::StrCat(InstructionSetName(set), "/threads:", threads, "/", name), TimeBesideCopy,
            std::ref(workload), kernel, CpuOptions{threads, set})
            ->Iterations(baseline ? 1 : kIterations)
            ->UseManualTime()
            ->Unit(benchmark::kMillisecond);
      }
    }
  }
}

}  // namespace
}  // namespace blockfit

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  blockfit::Workload workload;
  blockfit::RegisterAll(workload);
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
