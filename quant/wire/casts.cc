#include "quant/wire/casts.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <span>
#include <type_traits>

#include "absl/status/status.h"
#include "quant/base/errors.h"
#include "quant/base/status_macros.h"
#include "quant/cpu/buffers.h"
#include "quant/cpu/kernels.h"
#include "quant/cpu/options.h"
#include "quant/layout/dtype.h"
#include "quant/tensor/tensor.h"

namespace blockfit {
namespace {

// Calls `visit` with a value of the C++ type of `dtype`.
template <typename Visit>
absl::Status VisitType(Dtype dtype, const Visit& visit) {
  // clang-format off
  switch (dtype) {
    case Dtype::kBool:    return visit(bool{});
    case Dtype::kUint8:   return visit(uint8_t{});
    case Dtype::kInt8:    return visit(int8_t{});
    case Dtype::kUint16:  return visit(uint16_t{});
    case Dtype::kInt16:   return visit(int16_t{});
    case Dtype::kUint32:  return visit(uint32_t{});
    case Dtype::kInt32:   return visit(int32_t{});
    case Dtype::kUint64:  return visit(uint64_t{});
    case Dtype::kInt64:   return visit(int64_t{});
    case Dtype::kFloat64: return visit(double{});
    default:              return BadInput("cannot cast {}", DtypeName(dtype));
  }
  // clang-format on
}

template <typename T>
T FromFloat(float value) {
  if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    using Limits = std::numeric_limits<T>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<float>(Limits::min())) return Limits::min();
    if (value >= static_cast<float>(Limits::max())) return Limits::max();
  }
  return static_cast<T>(value);
}

absl::Status Widen(ConstValues in, std::span<float> out, const CpuOptions& cpu) {
  if (IsKernelDtype(in.dtype)) return ConvertValues(in, WriteFloats(out), cpu);
  // A byte of someone else's may be no valid bool.
  return VisitType(in.dtype == Dtype::kBool ? Dtype::kUint8 : in.dtype, [&](auto element) {
    for (int64_t i = 0; i < in.count; ++i) {
      std::memcpy(&element, static_cast<const uint8_t*>(in.data) + (i * sizeof element),
                  sizeof element);
      out[i] = static_cast<float>(element);
    }
    return absl::OkStatus();
  });
}

absl::Status Narrow(std::span<const float> in, Values out, const CpuOptions& cpu) {
  if (IsKernelDtype(out.dtype)) return ConvertValues(ReadFloats(in), out, cpu);
  return VisitType(out.dtype, [&](auto element) {
    for (int64_t i = 0; i < out.count; ++i) {
      element = FromFloat<decltype(element)>(in[i]);
      std::memcpy(static_cast<uint8_t*>(out.data) + (i * sizeof element), &element, sizeof element);
    }
    return absl::OkStatus();
  });
}

}  // namespace

absl::Status CastValues(ConstValues in, Values out, const CpuOptions& cpu) {
  if (in.dtype == out.dtype) {
    std::copy_n(static_cast<const uint8_t*>(in.data), DtypeBytes(in.dtype, in.count),
                static_cast<uint8_t*>(out.data));
    return absl::OkStatus();
  }
  if (IsKernelDtype(in.dtype) && IsKernelDtype(out.dtype)) return ConvertValues(in, out, cpu);
  ASSIGN_OR_RETURN(Tensor floats, Tensor::Allocate(Dtype::kFloat32, {in.count}));
  RETURN_IF_ERROR(Widen(in, floats.as<float>(), cpu));
  return Narrow(floats.as<float>(), out, cpu);
}

}  // namespace blockfit
