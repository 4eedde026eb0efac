#include "planner/measure/cpu_device.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "fmt/format.h"
#include "planner/measure/host_memory.h"
#include "quant/base/errors.h"
#include "quant/base/rounding.h"
#include "quant/base/status_macros.h"
#include "quant/base/units.h"
#include "quant/cpu/kernels.h"
#include "quant/cpu/options.h"
#include "quant/cpu/rules.h"
#include "quant/layout/code_tables.h"

namespace blockfit {
namespace {

template <typename T>
std::span<T> SpanOf(T* data, int64_t count) {
  return {data, static_cast<size_t>(count)};
}

Nf4Buffers BuffersOf(const Nf4Parts& parts, int64_t count) {
  const FourBitLayout layout{.elements = count};
  return {SpanOf(parts.codes, layout.code_bytes()), SpanOf(parts.absmax, layout.blocks()),
          SpanOf(parts.nested_absmax, layout.nested_blocks())};
}

class Cpu final : public Device {
 public:
  explicit Cpu(int threads) : options_{.threads = threads} {}

  std::string Name() const override {
    return fmt::format("{}, {}", FormatCount(options_.threads, "thread"),
                       InstructionSetName(SupportedInstructionSets().front()));
  }

  bool IsGpu() const override { return false; }

  absl::StatusOr<int64_t> UsedBytes() override {
    const int64_t page_bytes = sysconf(_SC_PAGESIZE);
    int64_t pages = 0;
    std::vector<unsigned char> resident;
    for (const auto& [data, bytes] : mappings_) {
      resident.resize(CeilDiv(bytes, page_bytes));
      if (mincore(data, bytes, resident.data()) != 0) {
        return Error(absl::StatusCode::kUnavailable, "cannot count resident pages (errno {})",
                     errno);
      }
      pages += std::ranges::count_if(resident, [](int flags) { return (flags & 1) != 0; });
    }
    return pages * page_bytes;
  }

  absl::StatusOr<int64_t> FreeBytes() override { return AvailableHostBytes(); }

  absl::StatusOr<DeviceBuffer> Allocate(int64_t bytes) override {
    void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) {
      return Error(absl::StatusCode::kResourceExhausted, "cannot allocate {}: out of memory",
                   FormatBytes(bytes));
    }
    madvise(data, bytes, MADV_NOHUGEPAGE);  // Fails only where there are no huge pages to avoid.
    mappings_.emplace(data, bytes);
    return DeviceBuffer(data,
                        [this](void* held) { munmap(held, mappings_.extract(held).mapped()); });
  }

  absl::Status Clear(void* data, int64_t bytes) override {
    std::memset(data, 0, bytes);
    return absl::OkStatus();
  }

  absl::Status Upload(void* to, const void* from_host, int64_t bytes) override {
    return Copy(to, from_host, bytes);
  }

  absl::Status Download(void* to_host, const void* from, int64_t bytes) override {
    return Copy(to_host, from, bytes);
  }

  absl::Status Copy(void* to, const void* from, int64_t bytes) override {
    std::memcpy(to, from, bytes);
    return absl::OkStatus();
  }

  absl::StatusOr<double> Time(absl::FunctionRef<absl::Status()> work) override {
    const auto start = std::chrono::steady_clock::now();
    RETURN_IF_ERROR(work());
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  absl::Status QuantizeNf4(ConstValues in, Nf4Parts out, void* scratch) override {
    Nf4Buffers buffers = BuffersOf(out, in.count);
    buffers.scratch = {static_cast<float*>(scratch), buffers.absmax.size()};
    ASSIGN_OR_RETURN(*out.offset, blockfit::QuantizeNf4(in, buffers, options_));
    std::ranges::copy(kNf4Table, out.table);
    std::ranges::copy(kDynamicMap, out.nested_map);
    return absl::OkStatus();
  }

  absl::Status DequantizeNf4(Nf4Parts in, Values out) override {
    return blockfit::DequantizeNf4(BuffersOf(in, out.count).WithOffset(*in.offset), out, options_);
  }

  absl::Status QuantizeInt8(ConstValues in, Int8Parts out) override {
    return blockfit::QuantizeInt8(in, SpanOf(out.codes, in.count), SpanOf(out.absmax, out.rows),
                                  options_);
  }

  absl::Status DequantizeInt8(Int8Parts in, Values out) override {
    return blockfit::DequantizeInt8(SpanOf(in.codes, out.count), SpanOf(in.absmax, in.rows), out,
                                    options_);
  }

  absl::Status CastToFp8(ConstValues in, Fp8Scaling scaling, Fp8Parts out) override {
    float scale = scaling.delayed_scale;
    if (scale == 0) {
      ASSIGN_OR_RETURN(const float amax, Amax(in, options_));
      scale = Fp8Scale(amax, TraitsOf(out.format).max, /*fallback=*/1);
    }
    const std::span codes = SpanOf(out.codes, in.count);
    ASSIGN_OR_RETURN(*scaling.amax,
                     out.transposed == nullptr
                         ? blockfit::CastToFp8(in, out.format, scale, codes, options_)
                         : CastTransposeToFp8(in, out.rows, out.format, scale, codes,
                                              SpanOf(out.transposed, in.count), options_));
    *out.scale_inv = 1 / scale;
    return absl::OkStatus();
  }

  absl::Status CastFromFp8(Fp8Parts in, Values out) override {
    return blockfit::CastFromFp8(SpanOf(in.codes, out.count), in.format, *in.scale_inv, out,
                                 options_);
  }

  absl::StatusOr<std::unique_ptr<Blas>> OpenBlas() override {
    return absl::UnimplementedError("only a GPU multiplies");
  }

 private:
  CpuOptions options_;
  std::map<void*, int64_t> mappings_;
};

}  // namespace

std::unique_ptr<Device> OpenCpu(int threads) { return std::make_unique<Cpu>(threads); }

}  // namespace blockfit
