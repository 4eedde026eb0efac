// Tensors as hivemind's protobuf messages, whole or in chunks.

#ifndef BLOCKFIT_QUANT_WIRE_WIRE_H_
#define BLOCKFIT_QUANT_WIRE_WIRE_H_

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "quant/cpu/options.h"
#include "quant/layout/wire.h"
#include "quant/tensor/tensor.h"

namespace blockfit {

// hivemind's default. Petals uses 4 MiB.
inline constexpr int64_t kDefaultChunkBytes = 65'536;

struct WireOptions {
  Compression compression = Compression::kNone;
  bool requires_grad = false;
  // Under NONE, widens bfloat16 to float32 for old readers. Both forms are always read.
  bool legacy_bfloat16 = false;
  CpuOptions cpu;
};

struct WireTensor {
  Tensor tensor;
  bool requires_grad;
};

// Reads a name such as "BLOCKWISE_8BIT", in any letter case.
absl::StatusOr<Compression> ParseCompression(std::string_view name);

// One message, which protobuf limits to 2 GiB. The 8-bit types refuse NaN and infinity.
absl::StatusOr<absl::Cord> SerializeTensor(const TensorView& tensor,
                                           const WireOptions& options = {});

// Messages that each carry at most `chunk_bytes` of the buffer. The first has the other fields.
absl::StatusOr<std::vector<absl::Cord>> SerializeTensorStream(
    const TensorView& tensor, const WireOptions& options = {},
    int64_t chunk_bytes = kDefaultChunkBytes);

// Every length is checked against the shape before the tensor is allocated, so it takes at most
// eight times the message's bytes.
absl::StatusOr<WireTensor> DeserializeTensor(std::string_view message, const CpuOptions& cpu = {});

// The tensors of a stream, in which a message with a dtype starts the next one.
absl::StatusOr<std::vector<WireTensor>> DeserializeTensorStream(
    std::span<const std::string_view> messages, const CpuOptions& cpu = {});

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_WIRE_WIRE_H_
