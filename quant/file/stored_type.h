// The element types that tensor files name: safetensors' dtypes and GGML's
// block formats.

#ifndef BLOCKFIT_QUANT_FILE_STORED_TYPE_H_
#define BLOCKFIT_QUANT_FILE_STORED_TYPE_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "quant/layout/dtype.h"

namespace blockfit {

// Values are stored in blocks of `block_values` that take `block_bytes`, scales
// included. An ordinary dtype is a block of one. `name` is as the file formats
// spell it ("BF16", "F8_E4M3", "Q4_K"), and has static storage.
struct StoredType {
  std::string_view name;
  int32_t block_values = 1;
  int32_t block_bytes = 1;
  std::optional<Dtype> dtype;  // None for GGML's quantized types.

  friend bool operator==(const StoredType&, const StoredType&) = default;
};

StoredType StoredTypeOf(Dtype dtype);

// The dtype that a safetensors header calls `name`.
std::optional<StoredType> SafetensorsType(std::string_view name);

// The type that a GGUF header numbers `id`.
std::optional<StoredType> GgmlType(uint32_t id);

// The bytes of a tensor. Fails on a negative dimension, on overflow, and if the
// values do not fill whole blocks.
absl::StatusOr<int64_t> StoredBytes(StoredType type, absl::Span<const int64_t> shape);

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_FILE_STORED_TYPE_H_
