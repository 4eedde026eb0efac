// accelerate's disk offload folder: a headerless NAME.dat for each tensor, and
// an index.json that gives their dtypes and shapes.

#ifndef BLOCKFIT_QUANT_FILE_OFFLOAD_FOLDER_H_
#define BLOCKFIT_QUANT_FILE_OFFLOAD_FOLDER_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "quant/layout/dtype.h"
#include "quant/tensor/tensor.h"

namespace blockfit {

inline constexpr std::string_view kOffloadIndexName = "index.json";

// A tensor of a folder, and where its values lie.
struct OffloadEntry {
  std::string name;
  Dtype dtype = Dtype::kFloat32;
  Shape shape;

  std::string path;  // A .dat file, or a safetensors file anywhere.
  int64_t offset = 0;
  // Differs from `dtype` where bfloat16 was widened to float32, or where the
  // index asks for a cast.
  Dtype stored_dtype = Dtype::kFloat32;
};

// The entries in the index's order. Each file's size has been checked.
absl::StatusOr<std::vector<OffloadEntry>> ReadOffloadFolder(const std::string& folder);

// The same for an index that is already in memory.
absl::StatusOr<std::vector<OffloadEntry>> ParseOffloadIndex(std::string_view index,
                                                            const std::string& folder);

absl::StatusOr<Tensor> LoadOffloadEntry(const OffloadEntry& entry);

struct NamedTensorView {
  std::string_view name;
  TensorView tensor;
};

// Writes every bit of the tensors; the folder appears whole or not at all. One
// that already holds files is AlreadyExists, unless blockfit wrote them all and `force` is set.
absl::Status SaveOffloadFolder(const std::string& folder, std::span<const NamedTensorView> tensors,
                               bool force = false);

// The parts of the format, for writers that stream their tensors.

// "NAME.dat". Fails for a name that could not be a file in the folder.
absl::StatusOr<std::string> OffloadFileName(std::string_view tensor_name);

// The text of index.json. It uses only each entry's name, dtype and shape.
absl::StatusOr<std::string> EncodeOffloadIndex(std::span<const OffloadEntry> entries);

// The names of the files in `folder` that blockfit wrote; none if the folder is accelerate's own.
absl::flat_hash_set<std::string> OwnOffloadFiles(const std::string& folder);

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_FILE_OFFLOAD_FOLDER_H_
