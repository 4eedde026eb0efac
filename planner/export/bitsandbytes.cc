#include "planner/export/bitsandbytes.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "fmt/format.h"
#include "planner/footprint/footprint.h"
#include "quant/base/status_macros.h"
#include "quant/cpu/kernels.h"
#include "quant/cpu/options.h"
#include "quant/file/checkpoint.h"
#include "quant/file/stored_type.h"
#include "quant/layout/blockwise.h"
#include "quant/layout/code_tables.h"
#include "quant/layout/dtype.h"
#include "quant/layout/int8.h"
#include "quant/tensor/tensor.h"

namespace blockfit {
namespace {

// Places in the list of tensors. INT8 shares the first two.
enum Place : uint8_t { kCodes, kAbsmax, kTable, kNestedAbsmax, kNestedMap, kState };

// The header is written before the offset is known, so the text is padded to its longest.
std::string QuantState(const LinearWeight& weight, float offset) {
  constexpr size_t kLongestDouble = std::string_view("-1.2345678901234567e-308").size();
  std::string number = fmt::to_string(double{offset});
  // Python would read "1" as an integer.
  if (number.find_first_of(".e") == std::string::npos) number += ".0";
  return fmt::format(
      R"({{"quant_type": "nf4", "blocksize": {}, "dtype": "{}", "shape": [{}, {}], )"
      R"("nested_blocksize": {}, "nested_dtype": "float32", "nested_offset": {}}}{:{}})",
      kFourBitBlockSize, DtypeName(weight.dtype), weight.rows, weight.columns, kNestedBlockSize,
      number, "", kLongestDouble - number.size());
}

StoredTensor Part(std::string name, Dtype dtype, Shape shape, int64_t bytes) {
  return {.name = std::move(name),
          .type = StoredTypeOf(dtype),
          .shape = std::move(shape),
          .bytes = bytes};
}

}  // namespace

std::vector<StoredTensor> DescribeQuantized(const LinearWeight& weight, Quant quant) {
  const std::string& name = weight.name;
  if (quant == Quant::kInt8) {
    const Int8Layout layout = {weight.rows, weight.columns};
    const std::string_view layer = absl::StripSuffix(name, "weight");
    return {Part(name, Dtype::kInt8, {weight.rows, weight.columns}, layout.code_bytes()),
            Part(absl::StrCat(layer, "SCB"), Dtype::kFloat32, {weight.rows}, layout.absmax_bytes()),
            Part(absl::StrCat(layer, "weight_format"), Dtype::kUint8, {}, 1)};
  }
  const FourBitLayout layout = {.elements = weight.rows * weight.columns};
  const int64_t state_bytes = std::ssize(QuantState(weight, 0));
  return {Part(name, Dtype::kUint8, {layout.code_bytes(), 1}, layout.code_bytes()),
          Part(name + ".absmax", Dtype::kUint8, {layout.blocks()}, layout.absmax_bytes()),
          Part(name + ".quant_map", Dtype::kFloat32, {std::ssize(kNf4Table)},
               FourBitLayout::table_bytes()),
          Part(name + ".nested_absmax", Dtype::kFloat32, {layout.nested_blocks()},
               layout.nested_absmax_bytes()),
          Part(name + ".nested_quant_map", Dtype::kFloat32, {std::ssize(kDynamicMap)},
               layout.nested_map_bytes()),
          Part(name + ".quant_state.bitsandbytes__nf4", Dtype::kUint8, {state_bytes}, state_bytes)};
}

absl::StatusOr<std::vector<Tensor>> QuantizeWeight(const LinearWeight& weight, Quant quant,
                                                   const TensorView& values,
                                                   const CpuOptions& options) {
  std::vector<Tensor> parts;
  for (const StoredTensor& part : DescribeQuantized(weight, quant)) {
    ASSIGN_OR_RETURN(Tensor tensor,
                     Tensor::Allocate(part.type.dtype.value_or(Dtype::kUint8), part.shape));
    parts.push_back(std::move(tensor));
  }
  if (quant == Quant::kInt8) {
    RETURN_IF_ERROR(QuantizeInt8(values.values, parts[kCodes].as<int8_t>(),
                                 parts[kAbsmax].as<float>(), options));
    parts.back().as<uint8_t>().front() = 0;  // Row-major.
    return parts;
  }
  ASSIGN_OR_RETURN(const float offset,
                   QuantizeNf4(values.values,
                               {parts[kCodes].as<uint8_t>(), parts[kAbsmax].as<uint8_t>(),
                                parts[kNestedAbsmax].as<float>()},
                               options));
  std::ranges::copy(kNf4Table, parts[kTable].as<float>().begin());
  std::ranges::copy(kDynamicMap, parts[kNestedMap].as<float>().begin());
  std::ranges::copy(QuantState(weight, offset), parts[kState].as<char>().begin());
  return parts;
}

}  // namespace blockfit
