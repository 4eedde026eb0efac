// What safetensors and GGUF headers must both satisfy.

#ifndef BLOCKFIT_QUANT_FILE_HEADER_CHECKS_H_
#define BLOCKFIT_QUANT_FILE_HEADER_CHECKS_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "quant/file/checkpoint.h"

namespace blockfit {

// "tensor 'NAME': PROBLEM", with a name that is safe to print.
absl::Status TensorError(std::string_view tensor, std::string_view problem);

absl::Status CheckTensorCount(uint64_t count);
absl::Status CheckMetadataCount(uint64_t count);
absl::Status CheckRank(std::string_view tensor, uint64_t rank);

// Sorts one file's tensors by offset, and fails if two overlap or one passes the file's end.
absl::Status SortAndCheckExtents(Checkpoint& file, int64_t file_size);

// Fails if a name occurs twice, or if the sums of bytes or values overflow.
absl::Status CheckNamesAndSums(const Checkpoint& checkpoint);

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_FILE_HEADER_CHECKS_H_
