// The kernels that cast each value by itself: to and from FP8, and among the
// wider formats.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "quant/base/errors.h"
#include "quant/base/rounding.h"
#include "quant/base/status_macros.h"
#include "quant/cpu/buffers.h"
#include "quant/cpu/kernels.h"
#include "quant/cpu/launch.h"
#include "quant/cpu/options.h"
#include "quant/cpu/parallel.h"
#include "quant/cpu/reference.h"
#include "quant/cpu/vector_kernels.h"
#include "quant/layout/dtype.h"
#include "quant/layout/fp8.h"

namespace blockfit {
namespace {

// A transpose works on bands of rows, and takes a cache line's worth of their columns at once.
constexpr int64_t kBand = 256;
constexpr int64_t kSlab = 64;

// The largest result of `work(first, end)` over the ranges of a ParallelFor.
template <typename Work>
float ParallelMax(int64_t count, int64_t step, const CpuOptions& options, const Work& work) {
  std::vector<float> results(CeilDiv(count, step) + 1);
  ParallelFor(count, step, options.threads,
              [&](int64_t first, int64_t end) { results[first / step] = work(first, end); });
  return std::ranges::max(results);
}

// The vector loops only notice NaN, and leave such a strip to the plain ones.
float EncodeFp8(const VectorKernels& kernels, ConstValues in, Fp8Format format, float scale,
                std::span<uint8_t> codes) {
  float amax = 0;
  for (int64_t i = 0; i < in.count; i += kStripValues) {
    const ConstValues strip = in.Slice(i, kStripValues);
    float largest = kernels.encode_fp8(strip, format, scale, &codes[i]);
    if (std::isnan(largest)) {
      reference::CastToFp8(strip, format, scale, codes.subspan(i));
      largest = reference::Amax(strip);
    }
    amax = std::max(amax, largest);
  }
  return amax;
}

absl::Status CheckScale(float scale) {
  if (scale > 0 && std::isfinite(scale)) return absl::OkStatus();
  return BadInput("an FP8 scale must be positive and finite, not {}", scale);
}

// Whole bands that hold about kTaskValues.
int64_t RowsPerTask(int64_t columns) {
  return kBand * CeilDiv(kTaskValues / kBand, std::max<int64_t>(columns, 1));
}

// Transposes rows [first, end). Slabs go through a buffer: rows are often a power of two apart, and
// would evict each other while partly written. Each lies on another page, where the hardware does
// not prefetch.
void TransposeRows(const VectorKernels& kernels, const uint8_t* in, int64_t rows, int64_t columns,
                   int64_t first, int64_t end, uint8_t* out) {
  constexpr int64_t kRowsAhead = 16;
  std::array<uint8_t, kSlab * kBand> slab{};
  for (int64_t row = first; row < end; row += kBand) {
    const int64_t height = std::min(kBand, end - row);
    for (int64_t column = 0; column < columns; column += kSlab) {
      const int64_t width = std::min(kSlab, columns - column);
      kernels.transpose(in + row * columns + column, columns, height, width, slab.data(), kBand);
      for (int64_t i = 0; i < width; ++i) {
        uint8_t* to = out + (column + i) * rows + row;
        for (int64_t line = 0; line <= height; line += kSlab) {
          __builtin_prefetch(to + kRowsAhead * rows + line, /*rw=*/1, /*locality=*/2);
        }
        std::memcpy(to, &slab[i * kBand], height);
      }
    }
  }
}

}  // namespace

absl::StatusOr<float> Amax(ConstValues in, const CpuOptions& options) {
  ASSIGN_OR_RETURN(const VectorKernels* kernels, PrepareLaunch(in.dtype, options));
  return ParallelMax(in.count, kTaskValues, options, [&](int64_t first, int64_t end) {
    const ConstValues part = in.Slice(first, end - first);
    const float amax = kernels->absmax(part);
    return std::isnan(amax) ? reference::Amax(part) : amax;
  });
}

absl::StatusOr<float> CastToFp8(ConstValues in, Fp8Format format, float scale,
                                std::span<uint8_t> codes, const CpuOptions& options) {
  RETURN_IF_ERROR(CheckScale(scale));
  const Fp8Layout layout{.elements = in.count};
  ASSIGN_OR_RETURN(
      const VectorKernels* kernels,
      PrepareLaunch(in.dtype, options, {{"codes", codes.size(), layout.code_bytes()}}));
  return ParallelMax(in.count, kTaskValues, options, [&](int64_t first, int64_t end) {
    return EncodeFp8(*kernels, in.Slice(first, end - first), format, scale, codes.subspan(first));
  });
}

absl::StatusOr<float> CastTransposeToFp8(ConstValues in, int64_t rows, Fp8Format format,
                                         float scale, std::span<uint8_t> codes,
                                         std::span<uint8_t> transposed, const CpuOptions& options) {
  RETURN_IF_ERROR(CheckScale(scale));
  ASSIGN_OR_RETURN(const int64_t columns, RowLength(in.count, rows));
  const Fp8Layout layout{.elements = in.count, .cached_transpose = true};
  ASSIGN_OR_RETURN(const VectorKernels* kernels,
                   PrepareLaunch(in.dtype, options,
                                 {{"codes", codes.size(), layout.code_bytes()},
                                  {"transposed", transposed.size(), layout.transpose_bytes()}}));
  if (in.count == 0) return 0.0F;
  // Each band is transposed while its codes are still in the cache.
  return ParallelMax(rows, RowsPerTask(columns), options, [&](int64_t first, int64_t end) {
    const float amax = EncodeFp8(*kernels, in.Slice(first * columns, (end - first) * columns),
                                 format, scale, codes.subspan(first * columns));
    TransposeRows(*kernels, codes.data(), rows, columns, first, end, transposed.data());
    return amax;
  });
}

absl::Status CastFromFp8(std::span<const uint8_t> codes, Fp8Format format, float scale_inv,
                         Values out, const CpuOptions& options) {
  const Fp8Layout layout{.elements = out.count};
  ASSIGN_OR_RETURN(
      const VectorKernels* kernels,
      PrepareLaunch(out.dtype, options, {{"codes", codes.size(), layout.code_bytes()}}));
  ParallelFor(out.count, kTaskValues, options.threads, [&](int64_t first, int64_t end) {
    kernels->decode_fp8(&codes[first], format, scale_inv, out.Slice(first, end - first));
  });
  return absl::OkStatus();
}

absl::Status TransposeBytes(std::span<const uint8_t> in, int64_t rows, std::span<uint8_t> out,
                            const CpuOptions& options) {
  ASSIGN_OR_RETURN(const int64_t columns, RowLength(std::ssize(in), rows));
  ASSIGN_OR_RETURN(
      const VectorKernels* kernels,
      PrepareLaunch(Dtype::kFloat32, options, {{"transposed", out.size(), std::ssize(in)}}));
  if (in.empty()) return absl::OkStatus();
  ParallelFor(rows, RowsPerTask(columns), options.threads, [&](int64_t first, int64_t end) {
    TransposeRows(*kernels, in.data(), rows, columns, first, end, out.data());
  });
  return absl::OkStatus();
}

absl::Status ConvertValues(ConstValues in, Values out, const CpuOptions& options) {
  ASSIGN_OR_RETURN(const VectorKernels* reader, PrepareLaunch(in.dtype, options));
  ASSIGN_OR_RETURN(
      const VectorKernels* writer,
      PrepareLaunch(out.dtype, options, {{"output", static_cast<size_t>(out.count), in.count}}));
  ParallelFor(in.count, kTaskValues, options.threads, [&](int64_t first, int64_t end) {
    std::array<float, kStripValues> floats{};
    for (int64_t i = first; i < end; i += kStripValues) {
      reader->widen(in.Slice(i, kStripValues), floats.data());
      writer->narrow(floats.data(), out.Slice(i, kStripValues));
    }
  });
  return absl::OkStatus();
}

}  // namespace blockfit
