// The configs of compressed-tensors, which llm-compressor writes.

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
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

enum class Packing : uint8_t { kBytes, kPackedInt, kNvfp4, kMxfp4, kMxfp8 };

constexpr Named<Packing> kPackings[] = {
    {"float-quantized", Packing::kBytes},      {"pack-quantized", Packing::kPackedInt},
    {"nvfp4-pack-quantized", Packing::kNvfp4}, {"mxfp4-pack-quantized", Packing::kMxfp4},
    {"mxfp8-quantized", Packing::kMxfp8},      {"int-quantized", Packing::kBytes},
    {"naive-quantized", Packing::kBytes},
};

// pack-quantized stores the unpacked shape as two int64.
constexpr int32_t kShapeBytes = 16;

absl::Status ReadStrategy(const JsonNode& weights, WeightFormat& format) {
  ASSIGN_OR_RETURN(const int32_t group, ReadGroupSize(weights["group_size"], kWholeDimension));
  const std::string_view implied = weights["group_size"].present() ? "group" : "tensor";
  ASSIGN_OR_RETURN(const std::string_view strategy, weights["strategy"].StringOr(implied));
  if (SameName(strategy, "block")) return ReadTile(weights["block_structure"], format);
  if (SameName(strategy, "tensor")) return absl::OkStatus();
  format.group_rows = 1;
  if (SameName(strategy, "channel")) return absl::OkStatus();
  format.group_columns = group;
  if (SameName(strategy, "tensor_group")) {
    format.fixed_bytes += kScalarBytes;
  } else if (!SameName(strategy, "group")) {
    return NotModelled(weights["strategy"], "tensor, channel, group, block, tensor_group");
  }
  return absl::OkStatus();
}

// The bytes of the scales that were calibrated for a module's inputs or outputs.
absl::StatusOr<int32_t> ActivationBytes(const JsonNode& activations, Dtype dtype) {
  if (!activations.present()) return 0;
  ASSIGN_OR_RETURN(const std::string_view strategy, activations["strategy"].StringOr("tensor"));
  const JsonNode dynamic = activations["dynamic"];
  if (dynamic.is_bool() && dynamic.Bool().value_or(false)) return 0;
  if (SameName(strategy, "tensor_group")) return kScalarBytes;
  if (!SameName(strategy, "tensor")) return NotModelled(activations["strategy"], "tensor");
  ASSIGN_OR_RETURN(const bool symmetric, activations["symmetric"].BoolOr(true));
  return static_cast<int32_t>(DtypeBytes(dtype)) + (symmetric ? 0 : 1);
}

absl::StatusOr<WeightFormat> ReadValues(const JsonNode& weights, Packing packing, Dtype dtype) {
  ASSIGN_OR_RETURN(const int64_t bits, weights["num_bits"].IntOr(8, 1, 8));
  ASSIGN_OR_RETURN(const std::string_view type, weights["type"].StringOr("int"));
  const auto scaled = [](Dtype values, Dtype scales) {
    return WeightFormat{.layout = Layout::kScaled, .dtype = values, .scale_dtype = scales};
  };
  switch (packing) {
    case Packing::kBytes:
      return scaled(SameName(type, "float") ? Dtype::kFloat8E4M3 : Dtype::kInt8, dtype);
    case Packing::kNvfp4:
      return scaled(Dtype::kFloat4E2M1, Dtype::kFloat8E4M3);
    case Packing::kMxfp4:
      return scaled(Dtype::kFloat4E2M1, Dtype::kFloat8E8M0);
    case Packing::kMxfp8:
      return scaled(Dtype::kFloat8E4M3, Dtype::kFloat8E8M0);
    case Packing::kPackedInt:
      break;
  }
  return WeightFormat{.layout = Layout::kPackedInt,
                      .dtype = dtype,
                      .scale_dtype = dtype,
                      .bits = static_cast<uint8_t>(bits),
                      .fixed_bytes = kShapeBytes};
}

absl::StatusOr<WeightFormat> ReadGroupFormat(const JsonNode& group, const JsonNode& settings,
                                             Dtype dtype) {
  const JsonNode packing_name = group["format"].present() ? group["format"] : settings["format"];
  ASSIGN_OR_RETURN(const std::string_view name, packing_name.String());
  const absl::StatusOr<Packing> packing = ParseName(kPackings, "format", name);
  if (!packing.ok()) return NotModelled(packing_name, absl::StrJoin(NamesIn(kPackings), ", "));

  const JsonNode weights = group["weights"];
  ASSIGN_OR_RETURN(WeightFormat format, ReadValues(weights, *packing, dtype));
  RETURN_IF_ERROR(ReadStrategy(weights, format));
  ASSIGN_OR_RETURN(const bool symmetric, weights["symmetric"].BoolOr(true));
  format.zero_points = !symmetric;
  const std::string order = weights["actorder"].Text().value_or("");
  format.group_index = order == "true" || SameName(order, "group") || SameName(order, "dynamic");
  for (const std::string_view key : {"input_activations", "output_activations"}) {
    ASSIGN_OR_RETURN(const int32_t bytes, ActivationBytes(group[key], dtype));
    format.fixed_bytes += bytes;
  }
  return format;
}

bool IsClassName(std::string_view target) {
  return !target.empty() && absl::ascii_isupper(static_cast<unsigned char>(target.front())) &&
         !absl::StrContains(target, '.');
}

// A target is a class of modules, "re:" and a regular expression, or a module's name.
absl::Status ReadTarget(const JsonNode& node, const WeightFormat& format, Scheme& scheme) {
  ASSIGN_OR_RETURN(std::string_view target, node.String());
  if (target == "Linear") {
    QuantizeLinears(format, scheme);
    scheme.head = format;
  } else if (target == "Embedding") {
    scheme.embedding = format;
  } else if (IsClassName(target)) {
    return NotModelled(node, "the classes Linear and Embedding");
  } else {
    const bool regex = absl::ConsumePrefix(&target, "re:");
    return AddTarget(node, target, regex ? PatternSyntax::kRegex : PatternSyntax::kGlob, format,
                     scheme);
  }
  return absl::OkStatus();
}

absl::Status ReadIgnoreList(const JsonNode& list, Scheme& scheme) {
  if (!list.present()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<JsonNode> items, list.Items());
  for (const JsonNode& item : items) {
    if (IsClassName(item.String().value_or("")))
      return NotModelled(item, "names and regular expressions");
  }
  return ReadIgnored(list, PatternSyntax::kGlob, scheme);
}

// Sparse storage and learned transforms change the bytes in ways that a config does not give.
absl::Status CheckDense(const JsonNode& settings) {
  const JsonNode sparsity = settings["sparsity_config"]["format"];
  ASSIGN_OR_RETURN(const std::string_view storage, sparsity.StringOr("dense"));
  if (!SameName(storage, "dense")) return NotModelled(sparsity, "dense");
  for (const std::string_view key : {"transform_config", "moe_sparsity_config"}) {
    if (settings[key].size() > 0) return NotModelled(settings[key], "");
  }
  return absl::OkStatus();
}

absl::Status ReadKvScheme(const JsonNode& kv, Scheme& scheme) {
  if (!kv.present()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const int64_t bits, kv["num_bits"].IntOr(8));
  ASSIGN_OR_RETURN(const std::string_view type, kv["type"].StringOr("int"));
  if (bits != 8) return NotModelled(kv["num_bits"], "8");
  scheme.kv_dtype = SameName(type, "float") ? Dtype::kFloat8E4M3 : Dtype::kInt8;
  return absl::OkStatus();
}

}  // namespace

absl::Status ReadCompressedTensors(const Declaration& declaration, Dtype dtype, Scheme& scheme) {
  const JsonNode& settings = declaration.settings;
  RETURN_IF_ERROR(CheckDense(settings));
  RETURN_IF_ERROR(ReadKvScheme(settings["kv_cache_scheme"], scheme));
  if (!settings["config_groups"].present()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const auto groups, settings["config_groups"].Members());
  for (const auto& [name, group] : groups) {
    if (!group.is_object()) return NotModelled(group, "groups that spell out their weights");
    if (!group["weights"].present()) continue;
    ASSIGN_OR_RETURN(const WeightFormat format, ReadGroupFormat(group, settings, dtype));
    ASSIGN_OR_RETURN(const std::vector<JsonNode> targets, group["targets"].Items());
    for (const JsonNode& target : targets) RETURN_IF_ERROR(ReadTarget(target, format, scheme));
  }
  return ReadIgnoreList(settings["ignore"], scheme);
}

}  // namespace blockfit
