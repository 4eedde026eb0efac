#include "tools/api/size/format_options.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "planner/footprint/footprint.h"
#include "quant/base/names.h"
#include "quant/base/units.h"
#include "quant/layout/dtype.h"
#include "tools/api/option.h"
#include "tools/api/option_spec.h"

namespace blockfit {
namespace {

constexpr std::array<std::string_view, 4> kDtypeChoices = {"auto", "bfloat16", "float16",
                                                           "float32"};

}  // namespace

absl::StatusOr<std::optional<Dtype>> ParseDtypeOption(std::string_view text) {
  if (SameName(text, "auto")) return std::nullopt;
  if (const std::optional<Dtype> dtype = ParseDtype(text)) return dtype;
  return UnknownNameError("dtype", text, kDtypeChoices);
}

absl::StatusOr<Quant> ParseQuant(std::string_view text) {
  for (size_t i = 0; i < kQuantNames.size(); ++i) {
    if (SameName(text, kQuantNames[i])) return static_cast<Quant>(i);
  }
  return UnknownNameError("format", text, kQuantNames);
}

OptionSpec KvBytesOption() {
  return {.name = "kv_bytes_per_token",
          .type = OptionType::kQuantity,
          .value_name = "SIZE",
          .help = "For an unknown family: all its layers' cache for one token, in 16 bits"};
}

absl::StatusOr<int64_t> ParseKvBytes(std::string_view text) {
  const absl::StatusOr<int64_t> bytes = ParseInteger(text);
  return bytes.ok() ? bytes : ParseSize(text);
}

Options<FormatRequest> FormatOptions() {
  return {
      Bind(
          {.name = "dtype",
           .value_name = "DTYPE",
           .help = "Of whatever is not quantized. auto is the config's, with bfloat16 for float32.",
           .choices = {kDtypeChoices.begin(), kDtypeChoices.end()}},
          &FormatRequest::dtype, FromText(ParseDtypeOption)),
      Bind(
          {.name = "quant",
           .value_name = "FORMAT",
           .help = "Of the blocks' linear weights. auto is the format that the model is stored in.",
           .choices = {kQuantNames.begin(), kQuantNames.end()}},
          &FormatRequest::quant, FromText(ParseQuant)),
      Bind({.name = "fp8_transpose",
            .type = OptionType::kFlag,
            .help = "With --quant fp8, also count each weight's cached transpose."},
           &FormatRequest::fp8_transpose, ReadFlag),
      Bind({.name = "fp8_high_precision",
            .type = OptionType::kFlag,
            .help = "With --quant fp8, also count the original weights, kept beside."},
           &FormatRequest::fp8_high_precision, ReadFlag),
  };
}

}  // namespace blockfit
