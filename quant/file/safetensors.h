// The safetensors format: a 64-bit length, that many bytes of JSON, then the tensors' data with no
// gaps.

#ifndef BLOCKFIT_QUANT_FILE_SAFETENSORS_H_
#define BLOCKFIT_QUANT_FILE_SAFETENSORS_H_

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "quant/file/byte_source.h"
#include "quant/file/checkpoint.h"

namespace blockfit {

// Whether a file that starts with these bytes has the look of the format.
bool LooksLikeSafetensors(std::string_view start);

// One file as a checkpoint. Reads no tensor data.
absl::StatusOr<Checkpoint> ReadSafetensorsHeader(ByteSource& file);

// The file's tensors, counted by their "data_offsets" keys without parsing or checking anything.
absl::StatusOr<uint64_t> CountSafetensorsEntries(ByteSource& file);

// All that precedes the data in a file of these tensors, which follow in the order given. Uses
// each one's name, type, shape and bytes.
std::string EncodeSafetensorsHeader(std::span<const StoredTensor> tensors,
                                    const std::map<std::string, std::string>& metadata = {});

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_FILE_SAFETENSORS_H_
