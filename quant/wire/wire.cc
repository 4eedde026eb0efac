#include "quant/wire/wire.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "quant/base/errors.h"
#include "quant/base/limits.h"
#include "quant/base/names.h"
#include "quant/base/rounding.h"
#include "quant/base/status_macros.h"
#include "quant/base/text.h"
#include "quant/cpu/options.h"
#include "quant/layout/dtype.h"
#include "quant/layout/wire.h"
#include "quant/tensor/tensor.h"
#include "quant/wire/compression.h"
#include "quant/wire/tensor_message.pb.h"

namespace blockfit {
namespace {

// Protobuf's 2 GiB, less room for the other fields.
constexpr int64_t kMaxBufferBytes = std::numeric_limits<int32_t>::max() - 1024;

// What holds for a tensor in both directions.
absl::Status CheckHeader(Dtype dtype, int64_t dimensions, bool requires_grad) {
  if (dimensions > kMaxTensorRank) {
    return BadInput("the tensor has {} dimensions, and the limit is {}", dimensions,
                    kMaxTensorRank);
  }
  if (requires_grad && !IsFloating(dtype) && dtype != Dtype::kComplex64) {
    return BadInput("requires_grad is set, but {} values have no gradient", DtypeName(dtype));
  }
  return absl::OkStatus();
}

// Every field but the buffer.
absl::StatusOr<TensorMessage> HeaderOf(const TensorView& tensor, const WireOptions& options) {
  RETURN_IF_ERROR(
      CheckHeader(tensor.values.dtype, std::ssize(tensor.shape), options.requires_grad));
  TensorMessage message;
  for (int64_t dimension : tensor.shape) {
    if (!std::in_range<uint32_t>(dimension)) {
      return BadInput("a dimension of {} does not fit the message's 32 bits", dimension);
    }
    message.add_size(static_cast<uint32_t>(dimension));
  }
  message.set_requires_grad(options.requires_grad);
  message.set_dtype(DtypeName(tensor.values.dtype));
  message.set_compression(static_cast<int>(options.compression));
  return message;
}

absl::StatusOr<absl::Cord> BufferOf(const TensorView& tensor, const WireOptions& options) {
  ASSIGN_OR_RETURN(Tensor buffer,
                   Compress(tensor, options.compression, options.legacy_bfloat16, options.cpu));
  const std::span bytes = buffer.as<char>();
  return absl::MakeCordFromExternal({bytes.data(), bytes.size()}, [owner = std::move(buffer)] {});
}

// The result refers to `bytes`.
absl::StatusOr<TensorMessage> Parse(std::string_view bytes) {
  TensorMessage message;
  if (!std::in_range<int32_t>(bytes.size()) ||
      !message.ParseFromString(absl::MakeCordFromExternal(bytes, [] {}))) {
    return BadInput("these {} bytes are not a hivemind Tensor message, or one that was cut short",
                    bytes.size());
  }
  return message;
}

absl::StatusOr<WireTensor> Extract(const TensorMessage& header, absl::Cord buffer,
                                   const CpuOptions& cpu) {
  if (header.dtype().empty()) {
    return BadInput("the message has no dtype: it is empty, or a later chunk of a stream");
  }
  const std::optional<Dtype> dtype = ParseDtype(header.dtype());
  if (!dtype) {
    return BadInput("the message has the unknown dtype '{}'",
                    Printable(Abbreviate(header.dtype())));
  }
  if (header.compression() < 0 || header.compression() >= std::ssize(kCompressions)) {
    return BadInput("the message has the unknown compression type {}", header.compression());
  }
  RETURN_IF_ERROR(CheckHeader(*dtype, header.size_size(), header.requires_grad()));
  const std::string_view bytes = buffer.Flatten();
  ASSIGN_OR_RETURN(Tensor tensor,
                   Decompress(bytes, kCompressions[header.compression()], *dtype,
                              Shape(header.size().begin(), header.size().end()), cpu));
  return WireTensor{std::move(tensor), header.requires_grad()};
}

}  // namespace

absl::StatusOr<Compression> ParseCompression(std::string_view name) {
  std::vector<Named<Compression>> names;
  for (Compression compression : kCompressions)
    names.push_back({CompressionName(compression), compression});
  return ParseName(names, "compression type", name);
}

absl::StatusOr<absl::Cord> SerializeTensor(const TensorView& tensor, const WireOptions& options) {
  ASSIGN_OR_RETURN(TensorMessage message, HeaderOf(tensor, options));
  const int64_t bytes =
      WireLayoutOf(options.compression, tensor.values.dtype, tensor.shape, options.legacy_bfloat16)
          .bytes();
  if (bytes > kMaxBufferBytes) {
    return BadInput("{} bytes exceed protobuf's limit of 2 GiB for one message; send a stream",
                    bytes);
  }
  ASSIGN_OR_RETURN(const absl::Cord buffer, BufferOf(tensor, options));
  message.set_buffer(buffer);
  return message.SerializeAsCord();
}

absl::StatusOr<std::vector<absl::Cord>> SerializeTensorStream(const TensorView& tensor,
                                                              const WireOptions& options,
                                                              int64_t chunk_bytes) {
  if (chunk_bytes < 1 || chunk_bytes > kMaxBufferBytes) {
    return BadInput("chunk_bytes must be from 1 to {}, not {}", kMaxBufferBytes, chunk_bytes);
  }
  ASSIGN_OR_RETURN(TensorMessage message, HeaderOf(tensor, options));
  ASSIGN_OR_RETURN(const absl::Cord buffer, BufferOf(tensor, options));
  const int64_t chunks = CeilDiv(static_cast<int64_t>(buffer.size()), chunk_bytes);
  if (!std::in_range<int32_t>(chunks)) {
    return BadInput("{} chunks do not fit the message's 32 bits; raise chunk_bytes", chunks);
  }
  message.set_chunks(static_cast<int32_t>(chunks));

  std::vector<absl::Cord> messages;
  for (int64_t chunk = 0; chunk < std::max<int64_t>(chunks, 1); ++chunk) {
    message.set_buffer(buffer.Subcord(chunk * chunk_bytes, chunk_bytes));
    messages.push_back(message.SerializeAsCord());
    message.Clear();
  }
  return messages;
}

absl::StatusOr<WireTensor> DeserializeTensor(std::string_view message, const CpuOptions& cpu) {
  ASSIGN_OR_RETURN(const TensorMessage parsed, Parse(message));
  absl::StatusOr<WireTensor> tensor = Extract(parsed, parsed.buffer(), cpu);
  // hivemind leaves `chunks` set in a message that it has put together, so that alone is no fault.
  if (!tensor.ok() && parsed.chunks() > 1) {
    return WithContext(absl::StrCat("the first of a stream's ", parsed.chunks(), " chunks"),
                       tensor.status());
  }
  return tensor;
}

absl::StatusOr<std::vector<WireTensor>> DeserializeTensorStream(
    std::span<const std::string_view> messages, const CpuOptions& cpu) {
  std::vector<WireTensor> tensors;
  std::optional<TensorMessage> header;
  absl::Cord buffer;
  const auto finish_tensor = [&]() -> absl::Status {
    if (!header) return absl::OkStatus();
    absl::StatusOr<WireTensor> tensor = Extract(*header, std::exchange(buffer, {}), cpu);
    if (!tensor.ok())
      return WithContext(absl::StrCat("tensor ", tensors.size(), " of the stream"),
                         tensor.status());
    tensors.push_back(*std::move(tensor));
    return absl::OkStatus();
  };
  for (std::string_view bytes : messages) {
    ASSIGN_OR_RETURN(const TensorMessage message, Parse(bytes));
    if (!header || !message.dtype().empty()) {
      RETURN_IF_ERROR(finish_tensor());
      header = message;
    }
    buffer.Append(message.buffer());
  }
  RETURN_IF_ERROR(finish_tensor());
  return tensors;
}

}  // namespace blockfit
