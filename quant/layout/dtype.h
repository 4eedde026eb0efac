// Element types. Plain constexpr C++, so that CUDA sources can include it.

#ifndef BLOCKFIT_QUANT_LAYOUT_DTYPE_H_
#define BLOCKFIT_QUANT_LAYOUT_DTYPE_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "quant/base/rounding.h"

namespace blockfit {

// Every element type of safetensors, under PyTorch's names.
enum class Dtype : uint8_t {
  kBool,
  kUint8,
  kInt8,
  kUint16,
  kInt16,
  kUint32,
  kInt32,
  kUint64,
  kInt64,
  kFloat4E2M1,
  kFloat6E2M3,
  kFloat6E3M2,
  kFloat8E4M3,
  kFloat8E5M2,
  kFloat8E4M3Fnuz,
  kFloat8E5M2Fnuz,
  kFloat8E8M0,
  kFloat16,
  kBfloat16,
  kFloat32,
  kFloat64,
  kComplex64,
};

struct DtypeTraits {
  Dtype dtype;
  int bits;
  bool floating;
  std::string_view name;              // As in PyTorch and in our JSON.
  std::string_view safetensors_name;  // As in a safetensors header.
};

// In the order of the enumerators.
inline constexpr DtypeTraits kDtypes[] = {
    {Dtype::kBool, 8, false, "bool", "BOOL"},
    {Dtype::kUint8, 8, false, "uint8", "U8"},
    {Dtype::kInt8, 8, false, "int8", "I8"},
    {Dtype::kUint16, 16, false, "uint16", "U16"},
    {Dtype::kInt16, 16, false, "int16", "I16"},
    {Dtype::kUint32, 32, false, "uint32", "U32"},
    {Dtype::kInt32, 32, false, "int32", "I32"},
    {Dtype::kUint64, 64, false, "uint64", "U64"},
    {Dtype::kInt64, 64, false, "int64", "I64"},
    {Dtype::kFloat4E2M1, 4, true, "float4_e2m1fn", "F4"},
    {Dtype::kFloat6E2M3, 6, true, "float6_e2m3fn", "F6_E2M3"},
    {Dtype::kFloat6E3M2, 6, true, "float6_e3m2fn", "F6_E3M2"},
    {Dtype::kFloat8E4M3, 8, true, "float8_e4m3fn", "F8_E4M3"},
    {Dtype::kFloat8E5M2, 8, true, "float8_e5m2", "F8_E5M2"},
    {Dtype::kFloat8E4M3Fnuz, 8, true, "float8_e4m3fnuz", "F8_E4M3FNUZ"},
    {Dtype::kFloat8E5M2Fnuz, 8, true, "float8_e5m2fnuz", "F8_E5M2FNUZ"},
    {Dtype::kFloat8E8M0, 8, true, "float8_e8m0fnu", "F8_E8M0"},
    {Dtype::kFloat16, 16, true, "float16", "F16"},
    {Dtype::kBfloat16, 16, true, "bfloat16", "BF16"},
    {Dtype::kFloat32, 32, true, "float32", "F32"},
    {Dtype::kFloat64, 64, true, "float64", "F64"},
    {Dtype::kComplex64, 64, false, "complex64", "C64"},
};

// The layouts take counts up to this bound, under which none of their sums can
// overflow. Whoever reads a shape from a user checks it first.
inline constexpr int64_t kMaxLayoutElements = int64_t{1} << 56;

constexpr const DtypeTraits& TraitsOf(Dtype dtype) { return kDtypes[static_cast<int>(dtype)]; }
constexpr std::string_view DtypeName(Dtype dtype) { return TraitsOf(dtype).name; }
constexpr std::string_view SafetensorsName(Dtype dtype) { return TraitsOf(dtype).safetensors_name; }
constexpr bool IsFloating(Dtype dtype) { return TraitsOf(dtype).floating; }
constexpr int DtypeBits(Dtype dtype) { return TraitsOf(dtype).bits; }

// Bytes of `elements` packed values; one element's width by default.
constexpr int64_t DtypeBytes(Dtype dtype, int64_t elements = 1) {
  return CeilDiv(elements * DtypeBits(dtype), 8);
}

// Reads a dtype as people and libraries write it, in any letter case:
// "float16", "torch.float16", "F16", "fp16", "half".
std::optional<Dtype> ParseDtype(std::string_view text);

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_LAYOUT_DTYPE_H_
