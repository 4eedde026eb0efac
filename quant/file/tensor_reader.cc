#include "quant/file/tensor_reader.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "fmt/format.h"
#include "quant/base/errors.h"
#include "quant/base/status_macros.h"
#include "quant/cpu/buffers.h"
#include "quant/cpu/kernels.h"
#include "quant/file/byte_source.h"
#include "quant/file/checkpoint.h"
#include "quant/file/header_checks.h"
#include "quant/layout/dtype.h"

namespace blockfit {

absl::Status ReadFileValues(const std::string& path, int64_t offset, Dtype stored, Values out) {
  ASSIGN_OR_RETURN(const std::unique_ptr<ByteSource> file, OpenFile(path));
  const std::span bytes(static_cast<char*>(out.data), DtypeBytes(out.dtype, out.count));
  if (stored == out.dtype) return file->ReadInto(offset, bytes);
  if (!IsCastable(stored) || !IsCastable(out.dtype)) {
    return Error(absl::StatusCode::kUnimplemented, "{}: cannot cast {} to {}", path,
                 DtypeName(stored), DtypeName(out.dtype));
  }
  constexpr int64_t kChunkValues = 16'384;
  for (int64_t done = 0; done < out.count; done += kChunkValues) {
    const int64_t count = std::min(kChunkValues, out.count - done);
    ASSIGN_OR_RETURN(const std::string chunk,
                     file->Read(offset + DtypeBytes(stored, done), DtypeBytes(stored, count)));
    RETURN_IF_ERROR(ConvertValues({stored, chunk.data(), count},
                                  {out.dtype, &bytes[DtypeBytes(out.dtype, done)], count}));
  }
  return absl::OkStatus();
}

absl::Status ReadTensorValues(const Checkpoint& checkpoint, const StoredTensor& tensor, Values out,
                              int64_t first_value) {
  const std::string& file = checkpoint.files[tensor.file];
  if (!checkpoint.local) {
    return Error(absl::StatusCode::kFailedPrecondition,
                 "{}: only its header was fetched; download the model to use its weights", file);
  }
  if (!tensor.type.dtype) {
    return WithContext(file, TensorError(tensor.name, fmt::format("{} values cannot be decoded",
                                                                  tensor.type.name)));
  }
  if (first_value < 0 || out.count < 0 || first_value > tensor.values() - out.count) {
    return WithContext(file, TensorError(tensor.name, "has fewer values than were asked for"));
  }
  const Dtype stored = *tensor.type.dtype;
  return ReadFileValues(file, tensor.offset + DtypeBytes(stored, first_value), stored, out);
}

}  // namespace blockfit
