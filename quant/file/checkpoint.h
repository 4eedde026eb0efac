// What the headers of a checkpoint say. Plain data: nothing here does I/O.

#ifndef BLOCKFIT_QUANT_FILE_CHECKPOINT_H_
#define BLOCKFIT_QUANT_FILE_CHECKPOINT_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "quant/file/stored_type.h"

namespace blockfit {

enum class CheckpointFormat : uint8_t { kSafetensors, kGguf };

// One tensor of a file. Readers have checked that `bytes` agrees with `type`
// and `shape`, and that it lies inside its file and overlaps no other.
struct StoredTensor {
  std::string name;
  StoredType type;
  std::vector<int64_t> shape;  // Outermost first, as in PyTorch; GGUF too.
  int64_t bytes = 0;
  int64_t offset = 0;  // From the start of the file.
  int32_t file = 0;    // An index into Checkpoint::files.

  // The product of `shape`.
  [[nodiscard]] int64_t values() const { return bytes / type.block_bytes * type.block_values; }
};

struct Checkpoint {
  CheckpointFormat format = CheckpointFormat::kSafetensors;
  // Paths if `local`; otherwise names in a Hub repository, whose data cannot be
  // read.
  std::vector<std::string> files;
  bool local = true;
  // In order of file and offset. Names are unique, and the sums of `bytes` and
  // of `values()` fit in 64 bits.
  std::vector<StoredTensor> tensors;
  // safetensors' `__metadata__`, or GGUF's scalar values as text.
  std::map<std::string, std::string, std::less<>> metadata;
};

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_FILE_CHECKPOINT_H_
