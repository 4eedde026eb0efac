// Reads the data of a local checkpoint's tensors. Nothing is mapped and little
// is buffered, so the caller's memory counters see only its own buffers.

#ifndef BLOCKFIT_QUANT_FILE_TENSOR_READER_H_
#define BLOCKFIT_QUANT_FILE_TENSOR_READER_H_

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "quant/cpu/buffers.h"
#include "quant/file/checkpoint.h"
#include "quant/layout/dtype.h"

namespace blockfit {

// Fills `out` with the tensor's values, starting at `first_value`. bfloat16,
// float16 and float32 are cast to `out.dtype`; any other type must equal it.
// Fails if only the checkpoint's headers are at hand.
absl::Status ReadTensorValues(const Checkpoint& checkpoint, const StoredTensor& tensor, Values out,
                              int64_t first_value = 0);

// The same for values of dtype `stored` that start `offset` bytes into a file.
absl::Status ReadFileValues(const std::string& path, int64_t offset, Dtype stored, Values out);

// Whether the readers above can cast from and to this dtype.
constexpr bool IsCastable(Dtype dtype) {
  return dtype == Dtype::kBfloat16 || dtype == Dtype::kFloat16 || dtype == Dtype::kFloat32;
}

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_FILE_TENSOR_READER_H_
