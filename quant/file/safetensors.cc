#include "quant/file/safetensors.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "boost/json/object.hpp"
#include "boost/json/value.hpp"
#include "fmt/format.h"
#include "fmt/ranges.h"
#include "quant/base/checked.h"
#include "quant/base/errors.h"
#include "quant/base/json.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"
#include "quant/base/text.h"
#include "quant/base/units.h"
#include "quant/file/byte_source.h"
#include "quant/file/checkpoint.h"
#include "quant/file/header_checks.h"
#include "quant/file/json_walk.h"
#include "quant/file/stored_type.h"

namespace blockfit {
namespace {

static_assert(std::endian::native == std::endian::little, "tensor files are little-endian");

constexpr int64_t kLengthBytes = 8;
constexpr std::string_view kMetadataKey = "__metadata__";

using Kind = JsonEvent::Kind;

// Gathers tensors from the events of {"NAME": {"dtype": ..., "shape": [...], "data_offsets":
// [...]}}.
class HeaderBuilder {
 public:
  HeaderBuilder(Checkpoint& file, int64_t data_start) : file_(file), data_start_(data_start) {}

  absl::Status Visit(const JsonEvent& event) {
    if (event.path.empty()) {
      return event.kind == Kind::kObject ? absl::OkStatus()
                                         : BadInput("the header is not an object");
    }
    if (event.path[0] == kMetadataKey) return VisitMetadata(event);
    if (event.path.size() > 1) return VisitField(event);
    RETURN_IF_ERROR(FinishTensor());
    draft_.emplace().name = event.path[0];
    return CheckTensorCount(file_.tensors.size() + 1);
  }

  absl::Status FinishTensor() {
    if (!draft_) return absl::OkStatus();
    Draft& draft = *draft_;
    if (!draft.type || !draft.has_shape || draft.offsets.size() != 2) {
      return TensorError(draft.name, "needs a dtype, a shape and two data_offsets");
    }
    const absl::StatusOr<int64_t> bytes = StoredBytes(*draft.type, draft.shape);
    if (!bytes.ok()) return TensorError(draft.name, bytes.status().message());
    const int64_t span = draft.offsets[1] - draft.offsets[0];
    if (span != *bytes) {
      return TensorError(draft.name,
                         fmt::format("{} [{}] takes {} bytes, but its data_offsets span {}",
                                     draft.type->name, fmt::join(draft.shape, ", "), *bytes, span));
    }
    const Checked offset = Checked(data_start_) + draft.offsets[0];
    if (offset.overflowed()) return TensorError(draft.name, "its data_offsets overflow");
    file_.tensors.push_back({.name = std::move(draft.name),
                             .type = *draft.type,
                             .shape = {draft.shape.begin(), draft.shape.end()},
                             .bytes = *bytes,
                             .offset = offset.ValueOr(0)});
    draft_.reset();
    return absl::OkStatus();
  }

 private:
  struct Draft {
    std::string name;
    std::optional<StoredType> type;
    bool has_shape = false;
    absl::InlinedVector<int64_t, 4> shape;
    absl::InlinedVector<int64_t, 4> offsets;
  };

  absl::Status VisitMetadata(const JsonEvent& event) {
    if (event.path.size() == 2 && event.kind == Kind::kString) {
      file_.metadata.emplace(event.path[1], event.text);
    }
    return CheckMetadataCount(file_.metadata.size());
  }

  absl::Status VisitField(const JsonEvent& event) {
    if (!draft_) return absl::OkStatus();
    Draft& draft = *draft_;
    const std::string_view field = event.path[1];
    if (field == "dtype") {
      draft.type = SafetensorsType(event.text);
      if (draft.type) return absl::OkStatus();
      return TensorError(draft.name, fmt::format("unknown dtype '{}'", Abbreviate(event.text)));
    }
    const bool is_shape = field == "shape";
    if (!is_shape && field != "data_offsets") return absl::OkStatus();
    if (event.path.size() == 2 && event.kind == Kind::kArray) {
      draft.has_shape |= is_shape;
      return absl::OkStatus();
    }
    if (event.path.size() != 3 || event.kind != Kind::kInteger || event.integer < 0) {
      return TensorError(draft.name,
                         fmt::format("{} must be a list of whole numbers, none negative", field));
    }
    auto& numbers = is_shape ? draft.shape : draft.offsets;
    numbers.push_back(event.integer);
    return CheckRank(draft.name, numbers.size());
  }

  Checkpoint& file_;
  int64_t data_start_;
  std::optional<Draft> draft_;
};

// The library refuses a file with bytes that belong to no tensor.
absl::Status CheckNoGaps(const Checkpoint& file, int64_t data_start, int64_t file_size) {
  int64_t unclaimed = file_size - data_start;
  for (const StoredTensor& tensor : file.tensors) unclaimed -= tensor.bytes;
  if (unclaimed == 0) return absl::OkStatus();
  return BadInput("no tensor accounts for {} of its data", FormatCount(unclaimed, "byte"));
}

absl::Status ParseHeader(std::string_view json, int64_t file_size, Checkpoint& file) {
  const int64_t data_start = kLengthBytes + std::ssize(json);
  HeaderBuilder builder(file, data_start);
  RETURN_IF_ERROR(WalkJson(json, [&](const JsonEvent& event) { return builder.Visit(event); }));
  RETURN_IF_ERROR(builder.FinishTensor());
  RETURN_IF_ERROR(SortAndCheckExtents(file, file_size));
  return CheckNoGaps(file, data_start, file_size);
}

absl::StatusOr<std::string> ReadHeaderText(ByteSource& file) {
  ASSIGN_OR_RETURN(const std::string start,
                   file.Read(0, std::clamp<int64_t>(file.size(), kLengthBytes, 64)));
  if (!LooksLikeSafetensors(start)) RETURN_IF_ERROR(RefuseStandIn(file.name(), start));
  uint64_t length = 0;
  std::memcpy(&length, start.data(), sizeof length);
  if (length > kMaxHeaderBytes) {
    return BadInput("{}: not a safetensors file, or its header is larger than the limit of {} MB",
                    file.name(), kMaxHeaderBytes / 1'000'000);
  }
  return file.Read(kLengthBytes, static_cast<int64_t>(length));
}

}  // namespace

bool LooksLikeSafetensors(std::string_view start) {
  // No text has the zeros that are the upper half of the length.
  return start.size() > kLengthBytes && start.substr(4, 5) == std::string_view("\0\0\0\0{", 5);
}

absl::StatusOr<Checkpoint> ReadSafetensorsHeader(ByteSource& file) {
  ASSIGN_OR_RETURN(const std::string json, ReadHeaderText(file));
  Checkpoint checkpoint = {.format = CheckpointFormat::kSafetensors, .files = {file.name()}};
  RETURN_IF_ERROR(WithContext(file.name(), ParseHeader(json, file.size(), checkpoint)));
  return checkpoint;
}

absl::StatusOr<uint64_t> CountSafetensorsEntries(ByteSource& file) {
  ASSIGN_OR_RETURN(const std::string json, ReadHeaderText(file));
  constexpr std::string_view kKey = R"(data_offsets")";
  uint64_t count = 0;
  for (size_t at = 0; (at = json.find(kKey, at)) != std::string::npos; ++at) ++count;
  return count;
}

std::string EncodeSafetensorsHeader(std::span<const StoredTensor> tensors,
                                    const std::map<std::string, std::string>& metadata) {
  boost::json::object texts = {{"format", "pt"}};
  for (const auto& [key, text] : metadata) texts[key] = text;
  boost::json::object header = {{kMetadataKey, std::move(texts)}};
  int64_t offset = 0;
  for (const StoredTensor& tensor : tensors) {
    header[tensor.name] = {{"dtype", tensor.type.name},
                           {"shape", boost::json::array(tensor.shape.begin(), tensor.shape.end())},
                           {"data_offsets", {offset, offset + tensor.bytes}}};
    offset += tensor.bytes;
  }
  std::string json = ToJsonText(std::move(header));
  json.resize(RoundUp(std::ssize(json), kLengthBytes), ' ');  // Aligns the data.
  const auto length = std::bit_cast<std::array<char, kLengthBytes>>(uint64_t{json.size()});
  return json.insert(0, length.data(), length.size());
}

}  // namespace blockfit
