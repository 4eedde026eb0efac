// The configs of Intel's AutoRound, which stores other libraries' layouts under a name of its own.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "planner/model/formats.h"
#include "planner/model/module_patterns.h"
#include "planner/model/scheme.h"
#include "planner/model/scheme_readers.h"
#include "quant/base/json.h"
#include "quant/base/status_macros.h"
#include "quant/layout/dtype.h"
#include "quant/layout/weight_format.h"

namespace blockfit {
namespace {

// `module` has the keys in which some modules differ from the rest, and need not be present.
absl::StatusOr<WeightFormat> ReadRoundedFormat(const JsonNode& module, const JsonNode& settings) {
  const auto key = [&](std::string_view name) {
    return module[name].present() ? module[name] : settings[name];
  };
  ASSIGN_OR_RETURN(const int64_t bits, key("bits").Int(2, 32));
  if (bits > 8) return WeightFormat{};
  ASSIGN_OR_RETURN(const std::string_view type, key("data_type").StringOr("int"));
  if (type.starts_with("mx_fp") && (bits == 4 || bits == 8)) return bits == 4 ? kMxfp4 : kMxfp8;
  if (type.starts_with("nv_fp") && bits == 4) {
    ASSIGN_OR_RETURN(const int64_t input_bits, key("act_bits").IntOr(16));
    return WithScalars(input_bits <= 8 ? 2 : 1, Nvfp4());
  }
  if (type == "fp" && bits == 8 && key("group_size").is_array()) {
    WeightFormat format = kFp8PerBlock;
    RETURN_IF_ERROR(ReadTile(key("group_size"), format));
    return format;
  }
  if (type != "int") return NotModelled(key("data_type"), "int, mx_fp, nv_fp, and fp in blocks");

  ASSIGN_OR_RETURN(const std::string_view packing, settings["packing_format"].StringOr(""));
  WeightFormat format =
      IntegerGroups(absl::StrContains(packing, "awq") ? Layout::kAwq : Layout::kGptq);
  format.group_index = false;
  format.bits = static_cast<uint8_t>(bits);
  ASSIGN_OR_RETURN(format.group_columns, ReadGroupSize(key("group_size"), format.group_columns));
  return format;
}

// The list names stacks of blocks. That of the text model is always among them.
absl::Status ReadRoundedTowers(const JsonNode& stacks, const WeightFormat& format, Scheme& scheme) {
  if (!stacks.present()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<JsonNode> items,
                   stacks.is_string() ? std::vector{stacks} : stacks.Items());
  for (const JsonNode& item : items) {
    for (const std::string_view stack : absl::StrSplit(item.String().value_or(""), ',')) {
      if (!absl::StrContains(stack, "vis") && !absl::StrContains(stack, "audio")) continue;
      RETURN_IF_ERROR(
          AddTarget(item, absl::StrCat(stack, "*"), PatternSyntax::kGlob, format, scheme));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ReadAutoRound(const Declaration& declaration, Dtype /*dtype*/, Scheme& scheme) {
  const JsonNode& settings = declaration.settings;
  ASSIGN_OR_RETURN(const WeightFormat usual, ReadRoundedFormat({}, settings));
  scheme.block_linear = scheme.experts = usual;
  RETURN_IF_ERROR(ReadRoundedTowers(settings["block_name_to_quantize"], usual, scheme));
  if (!settings["extra_config"].present()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const auto modules, settings["extra_config"].Members());
  for (const auto& [name, module] : modules) {
    ASSIGN_OR_RETURN(const WeightFormat format, ReadRoundedFormat(module, settings));
    // A regular expression may match anywhere in a name.
    const bool regex = name.find_first_of("*+?^$([{|\\") != std::string_view::npos;
    const std::string pattern =
        regex && !name.starts_with(".*") ? absl::StrCat(".*(?:", name, ")") : std::string(name);
    RETURN_IF_ERROR(AddTarget(module, pattern, regex ? PatternSyntax::kRegex : PatternSyntax::kPath,
                              format, scheme));
  }
  return absl::OkStatus();
}

}  // namespace blockfit
