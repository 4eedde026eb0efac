// Reads each library's quantization config into a Scheme.

#ifndef BLOCKFIT_PLANNER_MODEL_SCHEME_READERS_H_
#define BLOCKFIT_PLANNER_MODEL_SCHEME_READERS_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "planner/model/module_patterns.h"
#include "planner/model/scheme.h"
#include "quant/base/json.h"
#include "quant/layout/dtype.h"
#include "quant/layout/weight_format.h"

namespace blockfit {

// Where a model declares its quantization.
struct Declaration {
  JsonNode settings;  // `quantization_config`, or what stands for it.
  JsonNode config;    // The root of config.json.
  // It sits in `text_config`, so it says nothing of the towers.
  bool text_only = false;
};

// None for a model that is not quantized. `side_file` is the root of ModelFiles::quant_config, and
// need not be present.
std::optional<Declaration> FindDeclaration(const JsonNode& config, const JsonNode& side_file);

// `dtype` is the one that the config declares, which some libraries keep their scales in. A scheme
// or an option that is not modelled is Unimplemented.
absl::StatusOr<Scheme> ReadScheme(const Declaration& declaration, Dtype dtype);

// The rest is shared between the readers.

absl::Status ReadCompressedTensors(const Declaration& declaration, Dtype dtype, Scheme& scheme);
absl::Status ReadModelOpt(const Declaration& declaration, Dtype dtype, Scheme& scheme);

// A refusal of `node`'s value that says what would work. `known` may be empty.
absl::Status NotModelled(const JsonNode& node, std::string_view known);

// Adds a list of patterns, if there is one, to those that `scheme` leaves unquantized.
absl::Status ReadIgnored(const JsonNode& list, PatternSyntax syntax, Scheme& scheme);

// Gives `format` to the modules that `pattern` matches. Errors name `node`.
absl::Status AddTarget(const JsonNode& node, std::string_view pattern, PatternSyntax syntax,
                       const WeightFormat& format, Scheme& scheme);

// Makes `format` the default for linear weights, other than routers and the head.
void QuantizeLinears(const WeightFormat& format, Scheme& scheme);

// A positive size, or -1 for the whole dimension.
absl::StatusOr<int32_t> ReadGroupSize(const JsonNode& node, int32_t fallback);

// Sets the tile of `format` from a pair [rows, columns].
absl::Status ReadTile(const JsonNode& node, WeightFormat& format);

// Values of `dtype`, with a scale for each `group` of a row's columns.
constexpr WeightFormat RowGroups(Dtype dtype, int32_t group, Dtype scale_dtype) {
  return {.layout = Layout::kScaled,
          .dtype = dtype,
          .scale_dtype = scale_dtype,
          .group_rows = 1,
          .group_columns = group};
}

inline constexpr WeightFormat kMxfp4 = RowGroups(Dtype::kFloat4E2M1, 32, Dtype::kFloat8E8M0);
inline constexpr WeightFormat kFp8PerTensor = {.layout = Layout::kScaled,
                                               .dtype = Dtype::kFloat8E4M3};
inline constexpr WeightFormat kFp8PerChannel =
    RowGroups(Dtype::kFloat8E4M3, kWholeDimension, Dtype::kFloat32);

// A float32 that scales a whole tensor or its input.
inline constexpr int32_t kScalarBytes = 4;

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_MODEL_SCHEME_READERS_H_
