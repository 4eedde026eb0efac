#ifndef BLOCKFIT_TOOLS_API_SIZE_FORMAT_OPTIONS_H_
#define BLOCKFIT_TOOLS_API_SIZE_FORMAT_OPTIONS_H_

#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "planner/footprint/footprint.h"
#include "quant/layout/dtype.h"
#include "tools/api/option.h"

// The options that choose the weights' format, for every question that has them.

namespace blockfit {

// Text parsers, for FromText. "auto" is no dtype.
absl::StatusOr<std::optional<Dtype>> ParseDtypeOption(std::string_view text);
absl::StatusOr<Quant> ParseQuant(std::string_view text);

// --dtype, --quant, --fp8-transpose and --fp8-high-precision.
Options<FormatRequest> FormatOptions();

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_SIZE_FORMAT_OPTIONS_H_
