#include "quant/file/header_checks.h"

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "fmt/format.h"
#include "quant/base/checked.h"
#include "quant/base/errors.h"
#include "quant/base/limits.h"
#include "quant/base/text.h"
#include "quant/base/units.h"
#include "quant/file/checkpoint.h"
#include "quant/layout/dtype.h"

namespace blockfit {

absl::Status TensorError(std::string_view tensor, std::string_view problem) {
  return BadInput("tensor '{}': {}", Abbreviate(tensor), problem);
}

absl::Status CheckTensorCount(uint64_t count) {
  if (count <= kMaxCheckpointTensors) return absl::OkStatus();
  return BadInput("more tensors than the limit of {}", FormatCount(kMaxCheckpointTensors));
}

absl::Status CheckMetadataCount(uint64_t count) {
  if (count <= kMaxMetadataEntries) return absl::OkStatus();
  return BadInput("more metadata entries than the limit of {}", FormatCount(kMaxMetadataEntries));
}

absl::Status CheckRank(std::string_view tensor, uint64_t rank) {
  if (rank <= kMaxTensorRank) return absl::OkStatus();
  return TensorError(tensor, fmt::format("more dimensions than the limit of {}", kMaxTensorRank));
}

absl::Status SortAndCheckExtents(Checkpoint& file, int64_t file_size) {
  const auto extent = [](const StoredTensor& tensor) {
    return std::pair(tensor.offset, tensor.bytes);
  };
  if (!std::ranges::is_sorted(file.tensors, {}, extent))
    std::ranges::sort(file.tensors, {}, extent);

  const StoredTensor* previous = nullptr;
  for (const StoredTensor& tensor : file.tensors) {
    if (previous != nullptr && tensor.offset < previous->offset + previous->bytes) {
      return BadInput("tensors '{}' and '{}' overlap", Abbreviate(previous->name),
                      Abbreviate(tensor.name));
    }
    if (tensor.offset > file_size - tensor.bytes) {
      return BadInput(
          "truncated: the file ends after {}, before tensor '{}' does; download it again",
          FormatCount(file_size, "byte"), Abbreviate(tensor.name));
    }
    previous = &tensor;
  }
  return absl::OkStatus();
}

absl::Status CheckNamesAndSums(const Checkpoint& checkpoint) {
  absl::flat_hash_map<std::string_view, int32_t> file_of;
  file_of.reserve(checkpoint.tensors.size());
  Checked sum;
  for (const StoredTensor& tensor : checkpoint.tensors) {
    const auto [first, fresh] = file_of.emplace(tensor.name, tensor.file);
    if (!fresh) {
      return WithContext(
          checkpoint.files[tensor.file],
          TensorError(tensor.name, first->second == tensor.file
                                       ? "listed twice"
                                       : "also in " + checkpoint.files[first->second]));
    }
    sum += std::max(tensor.bytes, tensor.values());
  }
  if (sum.ValueOr(kMaxLayoutElements + 1) <= kMaxLayoutElements) return absl::OkStatus();
  return BadInput("{}: the sum of its tensors overflows", checkpoint.files.front());
}

}  // namespace blockfit
