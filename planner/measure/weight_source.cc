#include "planner/measure/weight_source.h"

#include <algorithm>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "quant/base/status_macros.h"

namespace blockfit {

absl::Status WeightSource::Read(const Weight& weight,
                                absl::FunctionRef<absl::Status(int64_t, ConstValues)> take) {
  constexpr int64_t kPieceValues = int64_t{1} << 21;
  const int64_t piece_rows = std::max<int64_t>(1, kPieceValues / weight.columns);
  for (int64_t row = 0; row < weight.rows; row += piece_rows) {
    const int64_t count = std::min(piece_rows, weight.rows - row) * weight.columns;
    piece_.resize(std::max(std::ssize(piece_), DtypeBytes(dtype_, count)));
    RETURN_IF_ERROR(ReadRows(weight, weight.first_row + row, {dtype_, piece_.data(), count}));
    RETURN_IF_ERROR(take(row * weight.columns, {dtype_, piece_.data(), count}));
  }
  return absl::OkStatus();
}

absl::Status WeightSource::Upload(const Weight& weight, Device& device, void* to) {
  return Read(weight, [&](int64_t first, ConstValues piece) {
    return device.Upload(static_cast<uint8_t*>(to) + DtypeBytes(dtype_, first), piece.data,
                         DtypeBytes(dtype_, piece.count));
  });
}

}  // namespace blockfit
