// The configs of Apple's MLX, which quantizes embeddings and routers too.

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "planner/model/formats.h"
#include "planner/model/module_patterns.h"
#include "planner/model/scheme.h"
#include "planner/model/scheme_readers.h"
#include "quant/base/json.h"
#include "quant/base/names.h"
#include "quant/base/status_macros.h"
#include "quant/layout/dtype.h"
#include "quant/layout/weight_format.h"

namespace blockfit {
namespace {

constexpr Named<WeightFormat> kMlxModes[] = {
    {"affine",
     {.layout = Layout::kAffine,
      .bits = 4,
      .group_rows = 1,
      .group_columns = 64,
      .zero_points = true}},
    {"mxfp4", kMxfp4},
    {"mxfp8", kMxfp8},
    {"nvfp4", Nvfp4()},
};

absl::StatusOr<WeightFormat> ReadMlxFormat(const JsonNode& settings, Dtype dtype) {
  ASSIGN_OR_RETURN(const std::string_view mode, settings["mode"].StringOr("affine"));
  absl::StatusOr<WeightFormat> format = ParseName(kMlxModes, "mode", mode);
  if (!format.ok()) return NotModelled(settings["mode"], absl::StrJoin(NamesIn(kMlxModes), ", "));
  if (format->layout != Layout::kAffine) {
    ASSIGN_OR_RETURN(const bool scaled, settings["global_scale"].BoolOr(false));
    return WithScalars(scaled ? 1 : 0, *format);
  }
  format->dtype = format->scale_dtype = dtype;
  RETURN_IF_ERROR(ReadBitsAndGroup(settings, *format));
  return format;
}

// MLX stacks a block's experts under a name of its own, whatever the original called their weights.
absl::Status AddMlxTarget(const JsonNode& node, std::string_view module, const WeightFormat& format,
                          Scheme& scheme) {
  if (!absl::StrContains(module, ".switch_mlp."))
    return AddTarget(node, module, PatternSyntax::kGlob, format, scheme);
  const std::string named = absl::StrReplaceAll(module, {{".switch_mlp.", ".experts.*."}});
  const std::string numbered =
      absl::StrReplaceAll(named, {{"gate_proj", "w1"}, {"down_proj", "w2"}, {"up_proj", "w3"}});
  RETURN_IF_ERROR(AddTarget(node, named, PatternSyntax::kGlob, format, scheme));
  return AddTarget(node, numbered, PatternSyntax::kGlob, format, scheme);
}

}  // namespace

absl::Status ReadMlx(const Declaration& declaration, Dtype dtype, Scheme& scheme) {
  ASSIGN_OR_RETURN(const WeightFormat usual, ReadMlxFormat(declaration.settings, dtype));
  QuantizeLinears(usual, scheme);
  scheme.head = scheme.embedding = usual;
  // The routers of DeepSeek's design are no linear layers there.
  if (!declaration.config["n_routed_experts"].present()) scheme.router = usual;
  scheme.skips_towers = scheme.skips_partial_groups = true;
  ASSIGN_OR_RETURN(const auto members, declaration.settings.Members());
  for (const auto& [module, settings] : members) {
    if (settings.is_object()) {
      ASSIGN_OR_RETURN(const WeightFormat format, ReadMlxFormat(settings, dtype));
      RETURN_IF_ERROR(AddMlxTarget(settings, module, format, scheme));
    } else if (!settings.Bool().value_or(true)) {
      RETURN_IF_ERROR(AddMlxTarget(settings, module, WeightFormat{}, scheme));
    }
  }
  return absl::OkStatus();
}

}  // namespace blockfit
