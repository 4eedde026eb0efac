#include "planner/footprint/budget.h"

#include <cmath>
#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "planner/footprint/footprint.h"
#include "quant/base/status_macros.h"
#include "quant/layout/dtype.h"

namespace blockfit {
namespace {

// Petals allows 4.25 bits a parameter; the layout needs about 4.127.
constexpr double kNf4BytesPerParameter = 4.25 / 8;

double Width(Dtype dtype) { return static_cast<double>(DtypeBytes(dtype)); }

std::optional<double> BytesPerParameter(const Footprint& footprint) {
  const std::string_view quant = footprint.quant_name();
  if (quant == QuantName(Quant::kNone)) return Width(footprint.dtype);
  if (quant == QuantName(Quant::kInt8)) return 1;
  if (quant == QuantName(Quant::kNf4)) return kNf4BytesPerParameter;
  return std::nullopt;
}

absl::StatusOr<int64_t> FlatSize(int64_t parameters, double width, double eps) {
  // Halves go to even, as in Python's round().
  const double size = std::nearbyint(static_cast<double>(parameters) * width * (1 + eps));
  if (size >= 0x1p63) {
    return absl::OutOfRangeError(
        absl::StrCat("with eps ", eps, ", a block's budget overflows 64 bits"));
  }
  return static_cast<int64_t>(size);
}

}  // namespace

absl::StatusOr<std::optional<BlockBudget>> PetalsBudget(const Footprint& footprint,
                                                        const BlockFootprint& block, double eps) {
  if (!std::isfinite(eps) || eps < 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("eps is ", eps, ", but must be 0 or more, such as 0.01"));
  }
  const std::optional<double> width = BytesPerParameter(footprint);
  if (!width) return std::nullopt;
  const Dtype on_disk = ResolveDtype(std::nullopt, footprint.inventory->dtype);
  BlockBudget budget;
  ASSIGN_OR_RETURN(budget.memory, FlatSize(block.parameters, *width, eps));
  ASSIGN_OR_RETURN(budget.disk, FlatSize(block.parameters, Width(on_disk), eps));
  return budget;
}

}  // namespace blockfit
