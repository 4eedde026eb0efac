#include "quant/wire/compression.h"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_join.h"
#include "quant/base/errors.h"
#include "quant/base/status_macros.h"
#include "quant/cpu/buffers.h"
#include "quant/cpu/half.h"
#include "quant/cpu/kernels.h"
#include "quant/cpu/options.h"
#include "quant/layout/blockwise.h"
#include "quant/layout/code_tables.h"
#include "quant/layout/dtype.h"
#include "quant/layout/wire.h"
#include "quant/tensor/tensor.h"
#include "quant/wire/buckets.h"
#include "quant/wire/casts.h"

namespace blockfit {
namespace {

// Hands out the consecutive parts of a buffer whose total length has been checked. They have any
// alignment, so numbers are copied.
template <typename Byte>
class Parts {
 public:
  explicit Parts(std::span<Byte> buffer) : rest_(buffer) {}

  std::span<Byte> Take(size_t bytes) {
    return std::exchange(rest_, rest_.subspan(bytes)).first(bytes);
  }

  template <typename T>
  void Write(std::span<const T> numbers) {
    std::ranges::copy(std::as_bytes(numbers),
                      std::as_writable_bytes(Take(numbers.size_bytes())).begin());
  }
  void WriteCount(int64_t count) { Write(std::span<const int64_t>(&count, 1)); }

  template <typename T>
  std::vector<T> Read(int64_t count) {
    std::vector<T> numbers(count);
    std::ranges::copy(std::as_bytes(Take(count * sizeof(T))),
                      std::as_writable_bytes(std::span(numbers)).begin());
    return numbers;
  }
  absl::Status ExpectCount(std::string_view what, int64_t expected) {
    const int64_t count = Read<int64_t>(1)[0];
    if (count == expected) return absl::OkStatus();
    return BadInput("the buffer counts {} {}, not {}", count, what, expected);
  }

 private:
  std::span<Byte> rest_;
};

using Writer = Parts<uint8_t>;
using Reader = Parts<const uint8_t>;

absl::Status CheckSupported(Compression compression, Dtype dtype, std::span<const int64_t> shape) {
  if (!CanCompress(Compression::kNone, dtype)) {
    return BadInput("hivemind has no dtype {}", DtypeName(dtype));
  }
  if (!CanCompress(compression, dtype)) {
    std::vector<std::string_view> others;
    for (Compression other : kCompressions) {
      if (CanCompress(other, dtype)) others.push_back(CompressionName(other));
    }
    return BadInput("{} does not take {} tensors; use one of {}, or cast to float32",
                    CompressionName(compression), DtypeName(dtype), absl::StrJoin(others, ", "));
  }
  if (compression == Compression::kMeanStd16Bit && shape.empty()) {
    return BadInput(
        "MEANSTD_16BIT works along the last dimension, which a scalar lacks; use NONE or FLOAT16");
  }
  return absl::OkStatus();
}

absl::Status WriteClampedHalves(std::span<float> floats, Writer& out, const CpuOptions& cpu) {
  for (float& value : floats) value = std::clamp(value, -kFloat16Max, kFloat16Max);
  const int64_t count = std::ssize(floats);
  return ConvertValues(
      ReadFloats(floats),
      {Dtype::kFloat16, out.Take(DtypeBytes(Dtype::kFloat16, count)).data(), count}, cpu);
}

ConstValues TakeHalves(Reader& in, int64_t count) {
  return {Dtype::kFloat16, in.Take(DtypeBytes(Dtype::kFloat16, count)).data(), count};
}

absl::Status WriteMeanStd(std::span<float> floats, const WireLayout& layout, Writer& out,
                          const CpuOptions& cpu) {
  std::vector<float> means(layout.rows);
  std::vector<float> deviations(layout.rows);
  for (int64_t row = 0; row < layout.rows; ++row) {
    const std::span values = floats.subspan(row * layout.columns, layout.columns);
    const Moments moments = MomentsOf(values, /*degrees_lost=*/0);
    const auto mean = static_cast<float>(moments.mean);
    const float deviation = std::max(static_cast<float>(moments.deviation), FLT_EPSILON);
    for (float& value : values) value = (value - mean) / deviation;
    means[row] = mean;
    deviations[row] = deviation;
  }
  RETURN_IF_ERROR(WriteClampedHalves(floats, out, cpu));
  out.Write<float>(means);
  out.Write<float>(deviations);
  return absl::OkStatus();
}

// hivemind scales and shifts in the tensor's own dtype, so each step is rounded to that.
absl::Status ReadMeanStd(Reader& in, const WireLayout& layout, Tensor& out, const CpuOptions& cpu) {
  RETURN_IF_ERROR(CastValues(TakeHalves(in, layout.elements()), out.values(), cpu));
  const std::vector<float> means = in.Read<float>(layout.rows);
  const std::vector<float> deviations = in.Read<float>(layout.rows);
  const auto restore = [&](auto values, const auto& step) {
    for (int64_t row = 0; row < layout.rows; ++row) {
      for (auto& value : values.subspan(row * layout.columns, layout.columns)) {
        value = step(value, deviations[row], means[row]);
      }
    }
  };
  const auto plain = [](auto value, float deviation, float mean) {
    return (value * deviation) + mean;
  };
  if (layout.dtype == Dtype::kFloat64) {
    restore(out.as<double>(), plain);
  } else if (layout.dtype == Dtype::kFloat32) {
    restore(out.as<float>(), plain);
  } else {
    restore(out.as<uint16_t>(), [](uint16_t bits, float deviation, float mean) {
      return Float16Bits(RoundToFloat16(FloatOfFloat16(bits) * deviation) + mean);
    });
  }
  return absl::OkStatus();
}

absl::Status WriteBuckets(std::span<const float> floats, Compression compression, Writer& out,
                          const CpuOptions& cpu) {
  if (!std::ranges::all_of(floats, [](float value) { return std::isfinite(value); })) {
    return BadInput("a value is NaN or infinite");
  }
  out.WriteCount(kWireCodebookSize);
  Writer codebook(out.Take(sizeof(Codebook)));
  const std::span indices = out.Take(floats.size());
  if (compression == Compression::kUniform8Bit) {
    AssignUniformBuckets(floats, indices);
  } else {
    AssignQuantileBuckets(floats, indices, cpu.threads);
  }
  codebook.Write<float>(BucketMeans(floats, indices));
  return absl::OkStatus();
}

absl::Status WriteBlockwise(ConstValues in, Writer& out, const CpuOptions& cpu) {
  const Blockwise8BitLayout layout{.elements = in.count};
  out.WriteCount(layout.blocks());
  out.WriteCount(kWireCodebookSize);
  Writer scales(out.Take(layout.absmax_bytes()));
  out.Write<float>(kDynamicMap);
  std::vector<float> absmax(layout.blocks());
  RETURN_IF_ERROR(QuantizeBlockwise8Bit(in, out.Take(layout.code_bytes()), absmax, cpu));
  scales.Write<float>(absmax);
  return absl::OkStatus();
}

// All three 8-bit types. A plain codebook is a map whose blocks all have an absmax of 1.
absl::Status ReadMapped(Reader& in, Compression compression, Tensor& out, const CpuOptions& cpu) {
  const Blockwise8BitLayout layout{.elements = out.elements()};
  const bool scaled = compression == Compression::kBlockwise8Bit;
  if (scaled) {
    RETURN_IF_ERROR(in.ExpectCount("blocks of 4096", layout.blocks()));
  }
  RETURN_IF_ERROR(in.ExpectCount("codebook entries", kWireCodebookSize));
  const std::vector<float> absmax =
      scaled ? in.Read<float>(layout.blocks()) : std::vector<float>(layout.blocks(), 1);
  const std::vector<float> map = in.Read<float>(kWireCodebookSize);
  const auto decode = [&](Values values) {
    return DequantizeBlockwise8Bit(in.Take(layout.code_bytes()), absmax,
                                   std::span(map).first<kWireCodebookSize>(), values, cpu);
  };
  if (IsKernelDtype(out.dtype())) return decode(out.values());
  ASSIGN_OR_RETURN(Tensor floats, Tensor::Allocate(Dtype::kFloat32, out.shape()));
  RETURN_IF_ERROR(decode(floats.values()));
  return CastValues(floats.view().values, out.values(), cpu);
}

absl::Status WriteBuffer(ConstValues in, const WireLayout& layout, std::span<uint8_t> buffer,
                         const CpuOptions& cpu) {
  if (layout.compression == Compression::kNone) {
    return CastValues(in, {layout.raw_dtype(), buffer.data(), in.count}, cpu);
  }
  Writer out(buffer);
  if (layout.compression == Compression::kBlockwise8Bit && IsKernelDtype(in.dtype)) {
    return WriteBlockwise(in, out, cpu);
  }
  ASSIGN_OR_RETURN(Tensor floats, Tensor::Allocate(Dtype::kFloat32, {in.count}));
  RETURN_IF_ERROR(CastValues(in, floats.values(), cpu));
  switch (layout.compression) {
    case Compression::kMeanStd16Bit:
      return WriteMeanStd(floats.as<float>(), layout, out, cpu);
    case Compression::kFloat16:
      return WriteClampedHalves(floats.as<float>(), out, cpu);
    case Compression::kBlockwise8Bit:
      return WriteBlockwise(floats.view().values, out, cpu);
    default:
      return WriteBuckets(floats.as<float>(), layout.compression, out, cpu);
  }
}

absl::Status ReadBuffer(std::span<const uint8_t> buffer, const WireLayout& layout, Tensor& out,
                        const CpuOptions& cpu) {
  Reader in(buffer);
  switch (layout.compression) {
    case Compression::kNone:
      return CastValues({layout.raw_dtype(), buffer.data(), out.elements()}, out.values(), cpu);
    case Compression::kMeanStd16Bit:
      return ReadMeanStd(in, layout, out, cpu);
    case Compression::kFloat16:
      return CastValues(TakeHalves(in, out.elements()), out.values(), cpu);
    default:
      return ReadMapped(in, layout.compression, out, cpu);
  }
}

}  // namespace

WireLayout WireLayoutOf(Compression compression, Dtype dtype, std::span<const int64_t> shape,
                        bool legacy_bfloat16) {
  return {compression, dtype, RowCount(shape), shape.empty() ? 1 : shape.back(), legacy_bfloat16};
}

absl::StatusOr<Tensor> Compress(const TensorView& in, Compression compression, bool legacy_bfloat16,
                                const CpuOptions& cpu) {
  RETURN_IF_ERROR(CheckSupported(compression, in.values.dtype, in.shape));
  const WireLayout layout = WireLayoutOf(compression, in.values.dtype, in.shape, legacy_bfloat16);
  ASSIGN_OR_RETURN(Tensor buffer, Tensor::Allocate(Dtype::kUint8, {layout.bytes()}));
  RETURN_IF_ERROR(WithContext(CompressionName(compression),
                              WriteBuffer(in.values, layout, buffer.as<uint8_t>(), cpu)));
  return buffer;
}

absl::StatusOr<Tensor> Decompress(std::string_view buffer, Compression compression, Dtype dtype,
                                  Shape shape, const CpuOptions& cpu) {
  RETURN_IF_ERROR(CheckSupported(compression, dtype, shape));
  ASSIGN_OR_RETURN(const int64_t elements, ElementCount(shape));
  // Only its length tells the legacy form of bfloat16 from the raw one.
  const bool legacy = std::ssize(buffer) == DtypeBytes(Dtype::kFloat32, elements);
  const WireLayout layout = WireLayoutOf(compression, dtype, shape, legacy);
  if (std::ssize(buffer) != layout.bytes()) {
    return BadInput("the buffer has {} bytes, but {} [{}] under {} takes {}", buffer.size(),
                    DtypeName(dtype), absl::StrJoin(shape, ", "), CompressionName(compression),
                    layout.bytes());
  }
  ASSIGN_OR_RETURN(Tensor out, Tensor::Allocate(dtype, std::move(shape)));
  RETURN_IF_ERROR(ReadBuffer({reinterpret_cast<const uint8_t*>(buffer.data()), buffer.size()},
                             layout, out, cpu));
  return out;
}

}  // namespace blockfit
