#include "quant/file/offload_folder.h"

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "boost/json/array.hpp"
#include "boost/json/object.hpp"
#include "boost/json/value.hpp"
#include "fmt/format.h"
#include "fmt/ranges.h"
#include "quant/base/errors.h"
#include "quant/base/file.h"
#include "quant/base/json.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"
#include "quant/base/text.h"
#include "quant/file/byte_source.h"
#include "quant/file/checkpoint.h"
#include "quant/file/header_checks.h"
#include "quant/file/output_folder.h"
#include "quant/file/safetensors.h"
#include "quant/file/tensor_reader.h"
#include "quant/layout/dtype.h"
#include "quant/tensor/tensor.h"

namespace blockfit {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDataEnding = ".dat";

// NumPy has no type for values that share a byte.
bool IsOffloadable(Dtype dtype) { return DtypeBits(dtype) % 8 == 0; }

absl::StatusOr<Dtype> ReadDtype(const JsonNode& node) {
  ASSIGN_OR_RETURN(const std::string_view name, node.String());
  const std::optional<Dtype> dtype = ParseDtype(name);
  if (!dtype || !IsOffloadable(*dtype)) return node.Error("unknown dtype");
  return *dtype;
}

absl::StatusOr<Shape> ReadShape(const JsonNode& node) {
  if (node.size() > kMaxTensorRank) return node.Error("too many dimensions");
  ASSIGN_OR_RETURN(const std::vector<JsonNode> extents, node.Items());
  Shape shape;
  for (const JsonNode& extent : extents) {
    ASSIGN_OR_RETURN(shape.emplace_back(), extent.Int(0));
  }
  return shape;
}

absl::StatusOr<OffloadEntry> ReadDataEntry(std::string_view name, const JsonNode& node,
                                           const fs::path& folder) {
  if (!StaysInFolder(name)) {
    return WithContext(node.file(), TensorError(name, "its .dat file would be outside the folder"));
  }
  OffloadEntry entry = {.name = std::string(name),
                        .path = folder / absl::StrCat(name, kDataEnding)};
  ASSIGN_OR_RETURN(entry.dtype, ReadDtype(node["dtype"]));
  ASSIGN_OR_RETURN(entry.shape, ReadShape(node["shape"]));
  const absl::StatusOr<int64_t> count = ElementCount(entry.shape);
  if (!count.ok()) return node["shape"].Locate(count.status());

  ASSIGN_OR_RETURN(const std::unique_ptr<ByteSource> file, OpenFile(entry.path));
  // Only its size tells a file of widened bfloat16 from one of raw bits.
  const bool widened = entry.dtype == Dtype::kBfloat16 && file->size() == 4 * *count;
  entry.stored_dtype = widened ? Dtype::kFloat32 : entry.dtype;
  const int64_t bytes = DtypeBytes(entry.stored_dtype, *count);
  if (file->size() == bytes || (bytes == 0 && file->size() == 1)) return entry;
  return BadInput("{}: has {} bytes, but {} [{}] takes {}", entry.path, file->size(),
                  DtypeName(entry.dtype), fmt::join(entry.shape, ", "), bytes);
}

// Reads each safetensors file's header once, however many entries point into it.
class HeaderCache {
 public:
  absl::StatusOr<const StoredTensor*> Find(const std::string& path, std::string_view name) {
    auto [file, fresh] = files_.try_emplace(path);
    if (fresh) {
      ASSIGN_OR_RETURN(const std::unique_ptr<ByteSource> source, OpenFile(path));
      ASSIGN_OR_RETURN(const Checkpoint header, ReadSafetensorsHeader(*source));
      for (const StoredTensor& tensor : header.tensors) file->second.emplace(tensor.name, tensor);
    }
    const auto tensor = file->second.find(name);
    if (tensor == file->second.end())
      return WithContext(path, TensorError(name, "not in the file"));
    return &tensor->second;
  }

 private:
  std::map<std::string, absl::flat_hash_map<std::string, StoredTensor>> files_;
};

absl::StatusOr<OffloadEntry> ReadSafetensorsEntry(std::string_view name, const JsonNode& node,
                                                  const fs::path& folder, HeaderCache& headers) {
  ASSIGN_OR_RETURN(const std::string_view file, node["safetensors_file"].String());
  ASSIGN_OR_RETURN(const std::string_view stored_name, node["weight_name"].StringOr(name));
  // accelerate opens the path as it stands. Looking in the folder too finds it from elsewhere.
  std::error_code ignored;
  const std::string path = fs::exists(file, ignored) ? fs::path(file) : folder / file;
  ASSIGN_OR_RETURN(const StoredTensor* tensor, headers.Find(path, stored_name));

  const Dtype stored = tensor->type.dtype.value_or(Dtype::kUint8);  // safetensors always has one.
  OffloadEntry entry = {std::string(name), stored, tensor->shape, path, tensor->offset, stored};
  if (node["dtype"].present()) {
    ASSIGN_OR_RETURN(entry.dtype, ReadDtype(node["dtype"]));
  }
  return entry;
}

}  // namespace

absl::StatusOr<std::vector<OffloadEntry>> ParseOffloadIndex(std::string_view index,
                                                            const std::string& folder) {
  ASSIGN_OR_RETURN(const JsonDocument document,
                   JsonDocument::Parse(index, fs::path(folder) / kOffloadIndexName));
  ASSIGN_OR_RETURN(const auto members, document.root().Members());
  std::vector<OffloadEntry> entries;
  HeaderCache headers;
  for (const auto& [name, node] : members) {
    ASSIGN_OR_RETURN(entries.emplace_back(), node["safetensors_file"].present()
                                                 ? ReadSafetensorsEntry(name, node, folder, headers)
                                                 : ReadDataEntry(name, node, folder));
  }
  return entries;
}

absl::StatusOr<std::vector<OffloadEntry>> ReadOffloadFolder(const std::string& folder) {
  ASSIGN_OR_RETURN(const std::string index, ReadFile(fs::path(folder) / kOffloadIndexName));
  return ParseOffloadIndex(index, folder);
}

absl::StatusOr<Tensor> LoadOffloadEntry(const OffloadEntry& entry) {
  ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(entry.dtype, entry.shape));
  RETURN_IF_ERROR(ReadFileValues(entry.path, entry.offset, entry.stored_dtype, tensor.values()));
  return tensor;
}

absl::StatusOr<std::string> OffloadFileName(std::string_view tensor_name) {
  std::string file = absl::StrCat(tensor_name, kDataEnding);
  if (StaysInFolder(file) && !absl::StrContains(file, '/') && ValidUtf8(file) == file) return file;
  return TensorError(tensor_name,
                     "the name must be UTF-8 and have no slash, or its .dat file "
                     "could be outside the folder");
}

absl::StatusOr<std::string> EncodeOffloadIndex(std::span<const OffloadEntry> entries) {
  boost::json::object index;
  for (const OffloadEntry& entry : entries) {
    if (!IsOffloadable(entry.dtype)) {
      return TensorError(entry.name,
                         fmt::format("accelerate cannot offload {}", DtypeName(entry.dtype)));
    }
    if (index.contains(entry.name)) return TensorError(entry.name, "listed twice");
    index[entry.name] = {{"dtype", DtypeName(entry.dtype)},
                         {"shape", boost::json::array(entry.shape.begin(), entry.shape.end())}};
  }
  return ToJsonText(std::move(index), /*pretty=*/true) + "\n";
}

FileNames OwnOffloadFiles(const std::string& folder) {
  const std::string text = ReadFile(fs::path(folder) / kOffloadIndexName).value_or("");
  const absl::StatusOr<JsonDocument> index = JsonDocument::Parse(text, "");
  if (!index.ok() || !index->root().is_object()) return {};
  FileNames files = {std::string(kOffloadIndexName)};
  std::vector<OffloadEntry> entries;
  for (const auto members = index->root().Members(); const auto& [name, node] : *members) {
    files.insert(absl::StrCat(name, kDataEnding));
    entries.push_back({std::string(name), ReadDtype(node["dtype"]).value_or(Dtype::kUint8),
                       ReadShape(node["shape"]).value_or(Shape())});
  }
  // accelerate lays the same index out differently.
  if (const auto ours = EncodeOffloadIndex(entries); !ours.ok() || *ours != text) return {};
  return files;
}

absl::Status SaveOffloadFolder(const std::string& folder, std::span<const NamedTensorView> tensors,
                               bool force) {
  std::vector<OffloadEntry> entries;
  OutputOptions options = {
      .force = force, .files = std::ssize(tensors) + 1, .earlier_output = OwnOffloadFiles};
  for (const auto& [name, tensor] : tensors) {
    ASSIGN_OR_RETURN(std::string file, OffloadFileName(name));
    entries.push_back({std::string(name), tensor.values.dtype,
                       Shape(tensor.shape.begin(), tensor.shape.end()), std::move(file)});
    options.bytes += std::ssize(tensor.bytes());
  }
  ASSIGN_OR_RETURN(const std::string index, EncodeOffloadIndex(entries));
  options.bytes += std::ssize(index);

  ASSIGN_OR_RETURN(const std::unique_ptr<OutputFolder> output,
                   OutputFolder::Create(folder, options));
  for (size_t i = 0; i < tensors.size(); ++i) {
    const std::span<const uint8_t> bytes = tensors[i].tensor.bytes();
    RETURN_IF_ERROR(output->BeginFile(entries[i].path));
    // accelerate maps each file, and an empty one cannot be mapped.
    RETURN_IF_ERROR(bytes.empty() ? output->Append(std::string_view("\0", 1))
                                  : output->Append(bytes));
  }
  RETURN_IF_ERROR(output->AddFile(std::string(kOffloadIndexName), index));
  return output->Commit();
}

}  // namespace blockfit
