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

absl::Status ReadAutoRound(const Declaration& declaration, Dtype dtype, Scheme& scheme);
absl::Status ReadCompressedTensors(const Declaration& declaration, Dtype dtype, Scheme& scheme);
absl::Status ReadFp8(const Declaration& declaration, Dtype dtype, Scheme& scheme);
absl::Status ReadMlx(const Declaration& declaration, Dtype dtype, Scheme& scheme);
absl::Status ReadModelOpt(const Declaration& declaration, Dtype dtype, Scheme& scheme);
absl::Status ReadQuark(const Declaration& declaration, Dtype dtype, Scheme& scheme);

// A refusal of `node`'s value that says what would work. `known` may be empty.
absl::Status NotModelled(const JsonNode& node, std::string_view known);

// Adds a list of patterns, if there is one, to those that `scheme` leaves unquantized. Among
// wildcards, "re:" starts a regular expression.
absl::Status ReadIgnored(const JsonNode& list, PatternSyntax syntax, Scheme& scheme);

// Gives `format` to the modules that `pattern` matches. Errors name `node`.
absl::Status AddTarget(const JsonNode& node, std::string_view pattern, PatternSyntax syntax,
                       const WeightFormat& format, Scheme& scheme);

// Makes `format` the default for linear weights, other than routers and the head.
void QuantizeLinears(const WeightFormat& format, Scheme& scheme);

// A positive size, or -1 for the whole dimension.
absl::StatusOr<int32_t> ReadGroupSize(const JsonNode& node, int32_t fallback);

// Keys that are absent leave `format` as it is.
absl::Status ReadBitsAndGroup(const JsonNode& settings, WeightFormat& format);

// Sets the tile of `format` from a pair [rows, columns].
absl::Status ReadTile(const JsonNode& node, WeightFormat& format);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_MODEL_SCHEME_READERS_H_
