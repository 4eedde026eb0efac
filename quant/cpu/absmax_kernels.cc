// The kernels of bitsandbytes' formats, which scale by an absmax.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "quant/base/rounding.h"
#include "quant/base/status_macros.h"
#include "quant/cpu/buffers.h"
#include "quant/cpu/half.h"
#include "quant/cpu/kernels.h"
#include "quant/cpu/launch.h"
#include "quant/cpu/nested_offset.h"
#include "quant/cpu/options.h"
#include "quant/cpu/parallel.h"
#include "quant/cpu/rules.h"
#include "quant/cpu/vector_kernels.h"
#include "quant/layout/blockwise.h"
#include "quant/layout/code_tables.h"
#include "quant/layout/dtype.h"
#include "quant/layout/int8.h"

namespace blockfit {
namespace {

constexpr int64_t kGroupValues = int64_t{kFourBitBlockSize} * kNestedBlockSize;

// Calls `work(index, first value)` on `count` runs of `length` values each.
template <typename Work>
void ForEachRun(int64_t count, int64_t length, const CpuOptions& options, const Work& work) {
  const int64_t step = CeilDiv(kTaskValues, std::max<int64_t>(length, 1));
  ParallelFor(count, step, options.threads, [&](int64_t first, int64_t end) {
    for (int64_t run = first; run < end; ++run) work(run, run * length);
  });
}

bool AllFinite(std::span<const float> absmax) {
  return std::ranges::all_of(absmax, [](float x) { return std::isfinite(x); });
}

absl::Status NotFiniteError() { return absl::InvalidArgumentError("a value is NaN or infinite"); }

// Returns the block's absmax.
float EncodeDynamicBlock(const VectorKernels& kernels, ConstValues block, uint8_t* codes) {
  const float absmax = kernels.absmax(block);
  kernels.encode_dynamic(block, 1 / absmax, codes);
  return absmax;
}

}  // namespace

absl::StatusOr<float> QuantizeNf4(ConstValues in, Nf4Buffers out, const CpuOptions& options) {
  const FourBitLayout layout{.elements = in.count};
  ASSIGN_OR_RETURN(
      const VectorKernels* kernels,
      PrepareLaunch(in.dtype, options,
                    {{"codes", out.codes.size(), layout.code_bytes()},
                     {"absmax", out.absmax.size(), layout.blocks()},
                     {"nested_absmax", out.nested_absmax.size(), layout.nested_blocks()}}));
  std::vector<float> own_scratch(out.scratch.empty() ? layout.blocks() : 0);
  const std::span<float> absmax = out.scratch.empty() ? own_scratch : out.scratch;
  ASSIGN_OR_RETURN(
      const VectorKernels* float_kernels,
      PrepareLaunch(Dtype::kFloat32, options, {{"scratch", absmax.size(), layout.blocks()}}));

  std::vector<double> sums(layout.nested_blocks());
  ForEachRun(layout.nested_blocks(), kGroupValues, options, [&](int64_t group, int64_t first) {
    const int64_t end = std::min(first + kGroupValues, in.count);
    for (int64_t i = first; i < end; i += kStripValues) {
      kernels->encode_nf4(in.Slice(i, kStripValues), &out.codes[i / 2],
                          &absmax[i / kFourBitBlockSize]);
    }
    sums[group] = GroupSum(Slice(absmax, group * kNestedBlockSize, kNestedBlockSize));
  });
  const float offset = OffsetOfGroups(sums, layout.blocks());
  if (!std::isfinite(offset)) return NotFiniteError();

  ForEachRun(layout.nested_blocks(), kNestedBlockSize, options, [&](int64_t group, int64_t first) {
    const std::span values = Slice(absmax, first, kNestedBlockSize);
    for (float& value : values) value -= offset;
    out.nested_absmax[group] =
        EncodeDynamicBlock(*float_kernels, ReadFloats(values), &out.absmax[first]);
  });
  return offset;
}

absl::Status DequantizeNf4(ConstNf4Buffers in, Values out, const CpuOptions& options) {
  const FourBitLayout layout{.elements = out.count};
  ASSIGN_OR_RETURN(
      const VectorKernels* kernels,
      PrepareLaunch(out.dtype, options,
                    {{"codes", in.codes.size(), layout.code_bytes()},
                     {"absmax", in.absmax.size(), layout.blocks()},
                     {"nested_absmax", in.nested_absmax.size(), layout.nested_blocks()}}));
  ForEachRun(layout.nested_blocks(), kGroupValues, options, [&](int64_t group, int64_t first) {
    std::array<float, kNestedBlockSize> absmax{};
    std::ranges::transform(Slice(in.absmax, group * kNestedBlockSize, kNestedBlockSize),
                           absmax.begin(), [&](uint8_t code) {
                             return NestedAbsmax(kDynamicMap[code], in.nested_absmax[group],
                                                 in.offset);
                           });
    kernels->decode_nf4(&in.codes[first / 2], absmax.data(), out.Slice(first, kGroupValues));
  });
  return absl::OkStatus();
}

absl::Status QuantizeInt8(ConstValues in, std::span<int8_t> codes, std::span<float> absmax,
                          const CpuOptions& options) {
  const int64_t rows = std::ssize(absmax);
  ASSIGN_OR_RETURN(const int64_t columns, RowLength(in.count, rows));
  ASSIGN_OR_RETURN(
      const VectorKernels* kernels,
      PrepareLaunch(in.dtype, options,
                    {{"codes", codes.size(), Int8Layout{rows, columns}.code_bytes()}}));
  ForEachRun(rows, columns, options, [&](int64_t row, int64_t first) {
    const ConstValues values = in.Slice(first, columns);
    // Rounding is monotonic, so the absmax can be rounded after the fact.
    absmax[row] = RoundToFloat16(kernels->absmax(values));
    if (!std::isfinite(absmax[row])) return;
    kernels->encode_int8(values, Int8Scale(absmax[row]), codes.data() + first);
  });
  if (AllFinite(absmax)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "a value is NaN or infinite in float16, which INT8 starts from and which "
      "ends at 65504");
}

absl::Status DequantizeInt8(std::span<const int8_t> codes, std::span<const float> absmax,
                            Values out, const CpuOptions& options) {
  const int64_t rows = std::ssize(absmax);
  ASSIGN_OR_RETURN(const int64_t columns, RowLength(out.count, rows));
  ASSIGN_OR_RETURN(
      const VectorKernels* kernels,
      PrepareLaunch(out.dtype, options,
                    {{"codes", codes.size(), Int8Layout{rows, columns}.code_bytes()}}));
  ForEachRun(rows, columns, options, [&](int64_t row, int64_t first) {
    kernels->decode_int8(codes.data() + first, absmax[row], out.Slice(first, columns));
  });
  return absl::OkStatus();
}

absl::Status QuantizeBlockwise8Bit(ConstValues in, std::span<uint8_t> codes,
                                   std::span<float> absmax, const CpuOptions& options) {
  const Blockwise8BitLayout layout{.elements = in.count};
  ASSIGN_OR_RETURN(const VectorKernels* kernels,
                   PrepareLaunch(in.dtype, options,
                                 {{"codes", codes.size(), layout.code_bytes()},
                                  {"absmax", absmax.size(), layout.blocks()}}));
  ForEachRun(layout.blocks(), layout.block_size, options, [&](int64_t block, int64_t first) {
    absmax[block] = EncodeDynamicBlock(*kernels, in.Slice(first, layout.block_size), &codes[first]);
  });
  return AllFinite(absmax) ? absl::OkStatus() : NotFiniteError();
}

absl::Status DequantizeBlockwise8Bit(std::span<const uint8_t> codes, std::span<const float> absmax,
                                     std::span<const float, 256> map, Values out,
                                     const CpuOptions& options) {
  const Blockwise8BitLayout layout{.elements = out.count};
  ASSIGN_OR_RETURN(const VectorKernels* kernels,
                   PrepareLaunch(out.dtype, options,
                                 {{"codes", codes.size(), layout.code_bytes()},
                                  {"absmax", absmax.size(), layout.blocks()}}));
  ForEachRun(layout.blocks(), layout.block_size, options, [&](int64_t block, int64_t first) {
    kernels->decode_mapped(&codes[first], map.data(), absmax[block],
                           out.Slice(first, layout.block_size));
  });
  return absl::OkStatus();
}

}  // namespace blockfit
