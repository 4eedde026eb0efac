// Reads the data of a local checkpoint's tensors.

#ifndef BLOCKFIT_QUANT_FILE_TENSOR_READER_H_
#define BLOCKFIT_QUANT_FILE_TENSOR_READER_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "quant/file/checkpoint.h"

namespace blockfit {

// Fills `out` with the bytes of `tensor`, starting `skip` bytes into it. Nothing
// is mapped or buffered, so the caller's memory counters see only `out`.
absl::Status ReadTensorData(const Checkpoint& checkpoint,
                            const StoredTensor& tensor,
                            std::span<std::byte> out, int64_t skip = 0);

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_FILE_TENSOR_READER_H_
