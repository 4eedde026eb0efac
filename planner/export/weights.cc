#include "planner/export/weights.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_join.h"
#include "fmt/format.h"
#include "planner/checkpoint/match.h"
#include "planner/checkpoint/tensor_finder.h"
#include "planner/inventory/inventory.h"
#include "planner/model/model.h"
#include "quant/base/errors.h"
#include "quant/base/progress.h"
#include "quant/base/status_macros.h"
#include "quant/cpu/buffers.h"
#include "quant/file/checkpoint.h"
#include "quant/file/header_checks.h"
#include "quant/file/output_folder.h"
#include "quant/file/tensor_reader.h"
#include "quant/layout/dtype.h"

namespace blockfit {
namespace {

constexpr int64_t kChunkValues = int64_t{1} << 20;

// A value is NaN or infinite exactly if every bit of its exponent is set.
template <typename Bits>
bool AnyHasAllOf(Bits exponent, const Values& values) {
  const auto* bytes = static_cast<const std::byte*>(values.data);
  Bits largest = 0;
  for (int64_t i = 0; i < values.count; ++i) {
    Bits bits = 0;
    std::memcpy(&bits, bytes + i * sizeof bits, sizeof bits);
    largest = std::max<Bits>(largest, bits & exponent);
  }
  return largest == exponent;
}

bool AnyNotFinite(const Values& values) {
  switch (values.dtype) {
    case Dtype::kFloat16:
      return AnyHasAllOf<uint16_t>(0x7C00, values);
    case Dtype::kBfloat16:
      return AnyHasAllOf<uint16_t>(0x7F80, values);
    case Dtype::kFloat32:
      return AnyHasAllOf<uint32_t>(0x7F80'0000, values);
    case Dtype::kFloat64:
      return AnyHasAllOf<uint64_t>(0x7FF0'0000'0000'0000, values);
    default:
      return false;
  }
}

absl::StatusOr<const Checkpoint*> LocalSafetensors(const Model& model) {
  const Checkpoint* checkpoint = model.checkpoint();
  if (checkpoint == nullptr || !checkpoint->local) {
    return Error(
        absl::StatusCode::kFailedPrecondition,
        "{}: its weights are not at hand; name a folder that holds them as safetensors, or "
        "download them first (`hf download OWNER/NAME`)",
        model.name());
  }
  if (checkpoint->format != CheckpointFormat::kSafetensors) {
    return BadInput("{}: a GGUF checkpoint; this needs safetensors", model.name());
  }
  return checkpoint;
}

}  // namespace

absl::StatusOr<SourceWeights> FindWeights(const Model& model) {
  SourceWeights source;
  ASSIGN_OR_RETURN(source.checkpoint, LocalSafetensors(model));
  ASSIGN_OR_RETURN(source.inventory, model.inventory());
  const Inventory& inventory = *source.inventory;
  const CheckpointMatch match = MatchCheckpoint(*source.checkpoint, inventory, /*quantized=*/false);
  if (const std::vector<std::string> differences = match.Differences(); !differences.empty()) {
    return BadInput("{}: the checkpoint and its config disagree. {}", model.name(),
                    absl::StrJoin(differences, " "));
  }
  if (std::ranges::count(match.roles, StoredRole::kPrediction) > 0) {
    source.notes.emplace_back(
        "The multi-token-prediction layers are left out: transformers does not load them.");
  }
  source.folder =
      AbsolutePath(std::filesystem::path(source.checkpoint->files.front()).parent_path());

  const TensorFinder finder(*source.checkpoint);
  finder.ForEachStoredSpec(inventory, [&](const std::string& prefix, const TensorSpec& spec) {
    SourceWeight weight = {spec, prefix};
    for (int64_t copy = 0; copy < (spec.stacked ? 1 : spec.count); ++copy) {
      const StoredTensor* stored = finder.FindCopy(inventory, prefix, spec, copy);
      if (stored == nullptr) return;  // A buffer that was not saved.
      weight.copies.push_back(stored);
    }
    source.weights.push_back(std::move(weight));
  });
  return source;
}

WeightReader::WeightReader(const Checkpoint& checkpoint, int64_t total_bytes, Progress progress)
    : checkpoint_(checkpoint), total_bytes_(total_bytes), progress_(std::move(progress)) {}

absl::Status WeightReader::Read(const StoredTensor& tensor, Values out, int64_t first_value) {
  RETURN_IF_ERROR(ReadTensorValues(checkpoint_, tensor, out, first_value));
  if (AnyNotFinite(out)) {
    const bool cast = tensor.type.dtype != out.dtype;
    return WithContext(
        checkpoint_.files[tensor.file],
        TensorError(tensor.name, fmt::format("has a NaN or infinite value{}{}", cast ? " as " : "",
                                             cast ? DtypeName(out.dtype) : "")));
  }
  done_bytes_ += out.count / tensor.type.block_values * tensor.type.block_bytes;
  if (progress_) progress_(tensor.name, done_bytes_, total_bytes_);
  return absl::OkStatus();
}

absl::Status WeightReader::Copy(const StoredTensor& tensor, Dtype dtype, OutputFolder& output) {
  chunk_.resize(
      std::max<size_t>(chunk_.size(), DtypeBytes(dtype, std::min(kChunkValues, tensor.values()))));
  for (int64_t done = 0; done < tensor.values(); done += kChunkValues) {
    const int64_t count = std::min(kChunkValues, tensor.values() - done);
    RETURN_IF_ERROR(Read(tensor, {dtype, chunk_.data(), count}, done));
    RETURN_IF_ERROR(output.Append(std::span(chunk_).first(DtypeBytes(dtype, count))));
  }
  return absl::OkStatus();
}

Dtype WrittenDtype(const SourceWeight& weight, const StoredTensor& stored,
                   std::optional<Dtype> wanted) {
  const Dtype own = stored.type.dtype.value_or(Dtype::kUint8);  // safetensors always has one.
  return weight.spec.kind == TensorKind::kBuffer ? own : wanted.value_or(own);
}

std::string AbsolutePath(const std::string& path) {
  std::error_code error;
  const std::filesystem::path absolute =
      std::filesystem::absolute(path.empty() ? "." : path, error);
  return error ? path : absolute.string();
}

}  // namespace blockfit
