#ifndef BLOCKFIT_TOOLS_API_SIZE_FORMAT_OPTIONS_H_
#define BLOCKFIT_TOOLS_API_SIZE_FORMAT_OPTIONS_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "planner/footprint/footprint.h"
#include "quant/layout/dtype.h"
#include "tools/api/option.h"
#include "tools/api/option_spec.h"

// The options that choose the weights' format, for every question that has them.

namespace blockfit {

// Text parsers, for FromText. "auto" is no dtype.
absl::StatusOr<std::optional<Dtype>> ParseDtypeOption(std::string_view text);
absl::StatusOr<Quant> ParseQuant(std::string_view text);

// What Model::OrEstimate takes.
OptionSpec KvBytesOption();
// A size, but a bare number of bytes is no slip here, however small.
absl::StatusOr<int64_t> ParseKvBytes(std::string_view text);

// --dtype, --quant, --fp8-transpose and --fp8-high-precision.
Options<FormatRequest> FormatOptions();

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_SIZE_FORMAT_OPTIONS_H_
