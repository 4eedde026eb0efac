#include "planner/model/scheme_readers.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "planner/model/formats.h"
#include "planner/model/module_patterns.h"
#include "planner/model/scheme.h"
#include "planner/recipe/config_section.h"
#include "quant/base/json.h"
#include "quant/base/limits.h"
#include "quant/base/names.h"
#include "quant/base/status_macros.h"
#include "quant/layout/dtype.h"
#include "quant/layout/weight_format.h"

namespace blockfit {
namespace {

constexpr int64_t kMaxGroupSize = int64_t{1} << 30;

JsonNode FirstPresent(const JsonNode& preferred, const JsonNode& other) {
  return preferred.present() ? preferred : other;
}

absl::StatusOr<WeightFormat> ReadBitsAndBytesFormat(const JsonNode& settings, Dtype dtype) {
  ASSIGN_OR_RETURN(const bool eight_bit,
                   FirstPresent(settings["load_in_8bit"], settings["_load_in_8bit"]).BoolOr(false));
  ASSIGN_OR_RETURN(const bool four_bit,
                   FirstPresent(settings["load_in_4bit"], settings["_load_in_4bit"]).BoolOr(false));
  if (eight_bit == four_bit) {
    return settings.Error("exactly one of load_in_4bit and load_in_8bit must be true");
  }
  if (eight_bit) {
    ASSIGN_OR_RETURN(const bool keeps_fp16, settings["llm_int8_has_fp16_weight"].BoolOr(false));
    if (keeps_fp16) return NotModelled(settings["llm_int8_has_fp16_weight"], "false");
    return WeightFormat::Int8();
  }
  WeightFormat format = WeightFormat::Nf4(dtype);
  ASSIGN_OR_RETURN(format.nested, settings["bnb_4bit_use_double_quant"].BoolOr(false));
  ASSIGN_OR_RETURN(const std::string_view type, settings["bnb_4bit_quant_type"].StringOr("fp4"));
  format.fp4_table = SameName(type, "fp4");
  if (!format.fp4_table && !SameName(type, "nf4")) {
    return NotModelled(settings["bnb_4bit_quant_type"], "nf4, fp4");
  }
  return format;
}

absl::Status ReadBitsAndBytes(const Declaration& declaration, Dtype dtype, Scheme& scheme) {
  ASSIGN_OR_RETURN(const WeightFormat format, ReadBitsAndBytesFormat(declaration.settings, dtype));
  QuantizeLinears(format, scheme);
  scheme.skips_stacked = true;
  // From version 5, routers and experts are no longer linear layers, which are all it replaces.
  const std::string_view writer = declaration.config["transformers_version"].String().value_or("");
  const bool linear_experts = writer.empty() || writer.starts_with("4.");
  scheme.router = scheme.experts = linear_experts ? format : WeightFormat{};
  // A list of the user's takes the place of the default one, which holds the head.
  const JsonNode skipped = declaration.settings["llm_int8_skip_modules"];
  if (skipped.present()) scheme.head = format;
  return ReadIgnored(skipped, PatternSyntax::kPath, scheme);
}

// FP8 checkpoints do not list these small projections, but engines never quantize them.
absl::Status IgnoreHighPrecisionModules(const JsonNode& config, Scheme& scheme) {
  if (!config["index_n_heads"].present()) return absl::OkStatus();
  for (const std::string_view module : {"weights_proj", "compressor"}) {
    RETURN_IF_ERROR(scheme.ignored.Add(module, PatternSyntax::kPath, 0));
  }
  return absl::OkStatus();
}

absl::Status ReadFbgemm(const Declaration& declaration, Dtype /*dtype*/, Scheme& scheme) {
  QuantizeLinears(kFp8PerChannel, scheme);
  return ReadIgnored(declaration.settings["modules_to_not_convert"], PatternSyntax::kPath, scheme);
}

absl::Status ReadMxfp8(const Declaration& declaration, Dtype /*dtype*/, Scheme& scheme) {
  const JsonNode& settings = declaration.settings;
  scheme.method = "modelopt";  // The files are the same, and engines load them as such.
  QuantizeLinears(kMxfp8, scheme);
  ASSIGN_OR_RETURN(const std::string_view experts, settings["moe_quant_algo"].StringOr("mxfp8"));
  if (SameName(experts, "nvfp4")) {
    scheme.experts = WithScalars(2, Nvfp4());
  } else if (!SameName(experts, "mxfp8")) {
    return NotModelled(settings["moe_quant_algo"], "NVFP4");
  }
  return ReadIgnored(settings["ignored_layers"], PatternSyntax::kPath, scheme);
}

absl::Status ReadMxfp4(const Declaration& declaration, Dtype /*dtype*/, Scheme& scheme) {
  scheme.experts = kMxfp4;
  return ReadIgnored(declaration.settings["modules_to_not_convert"], PatternSyntax::kPath, scheme);
}

absl::Status ReadAwq(const Declaration& declaration, Dtype /*dtype*/, Scheme& scheme) {
  static constexpr Named<Layout> kVersions[] = {
      {"gemm", Layout::kAwq}, {"gemv", Layout::kAwqGemv}, {"gemv_fast", Layout::kAwqGemvFast}};
  const JsonNode& settings = declaration.settings;
  const JsonNode version = FirstPresent(settings["version"], settings["format"]);
  ASSIGN_OR_RETURN(const std::string_view name, version.StringOr("gemm"));
  const absl::StatusOr<Layout> layout = ParseName(kVersions, "version", name);
  if (!layout.ok()) return NotModelled(version, absl::StrJoin(NamesIn(kVersions), ", "));
  WeightFormat format = IntegerGroups(*layout);
  RETURN_IF_ERROR(ReadBitsAndGroup(settings, format));
  scheme.block_linear = scheme.experts = format;
  return ReadIgnored(settings["modules_to_not_convert"], PatternSyntax::kSubstring, scheme);
}

// GPTQModel's overrides: "-:REGEX" leaves modules out, and "+:REGEX" changes their settings.
absl::Status ReadGptqOverrides(const JsonNode& dynamic, const WeightFormat& base, Scheme& scheme) {
  if (!dynamic.present()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const auto overrides, dynamic.Members());
  for (auto [pattern, settings] : overrides) {
    WeightFormat format;
    if (!absl::ConsumePrefix(&pattern, "-:")) {
      absl::ConsumePrefix(&pattern, "+:");
      format = base;
      RETURN_IF_ERROR(ReadBitsAndGroup(settings, format));
    }
    RETURN_IF_ERROR(AddTarget(settings, pattern, PatternSyntax::kRegex, format, scheme));
  }
  return absl::OkStatus();
}

absl::Status ReadGptq(const Declaration& declaration, Dtype /*dtype*/, Scheme& scheme) {
  // Without groups, the order changes nothing.
  scheme.act_order = declaration.settings["desc_act"].BoolOr(false).value_or(false) &&
                     declaration.settings["group_size"].IntOr(0).value_or(0) != -1;
  const JsonNode& settings = declaration.settings;
  const JsonNode packing = FirstPresent(settings["checkpoint_format"], settings["format"]);
  ASSIGN_OR_RETURN(const std::string_view packing_name, packing.StringOr("gptq"));
  if (!SameName(packing_name, "gptq") && !SameName(packing_name, "gptq_v2")) {
    return NotModelled(packing, "gptq, gptq_v2");
  }
  RETURN_IF_ERROR(settings["bits"].Int().status());
  WeightFormat format = IntegerGroups(Layout::kGptq);
  RETURN_IF_ERROR(ReadBitsAndGroup(settings, format));
  ASSIGN_OR_RETURN(const bool head, settings["lm_head"].BoolOr(false));
  if (head) scheme.head = format;
  scheme.skips_towers = true;
  RETURN_IF_ERROR(ReadGptqOverrides(settings["dynamic"], format, scheme));

  const JsonNode stages = settings["modules_in_block_to_quantize"];
  if (!stages.present()) {
    scheme.block_linear = scheme.experts = format;
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const std::vector<JsonNode> lists, stages.Items());
  for (const JsonNode& list : lists) {
    ASSIGN_OR_RETURN(const std::vector<JsonNode> modules,
                     list.is_string() ? std::vector{list} : list.Items());
    for (const JsonNode& module : modules) {
      ASSIGN_OR_RETURN(const std::string_view name, module.String());
      RETURN_IF_ERROR(AddTarget(module, name, PatternSyntax::kPath, format, scheme));
    }
  }
  return absl::OkStatus();
}

// A rate is in bits a weight. An absent one, or 16, leaves the weights as they are.
absl::StatusOr<WeightFormat> ReadTrellisRate(const JsonNode& node, bool names_codebook) {
  ASSIGN_OR_RETURN(const double rate, node.DoubleOr(16));
  if (rate == 16) return WeightFormat{};
  if (rate < 1 || rate > 8) return node.Error("expected from 1 to 8 bits, or 16");
  const int64_t hundredths = std::lround(rate * 100);
  return WeightFormat{.layout = Layout::kTrellis,
                      .dtype = Dtype::kFloat16,
                      .bits = static_cast<uint8_t>(hundredths / 100),
                      .fixed_bytes = names_codebook ? kScalarBytes : 0,
                      .bit_hundredths = static_cast<uint8_t>(hundredths % 100)};
}

absl::Status ReadExl3(const Declaration& declaration, Dtype /*dtype*/, Scheme& scheme) {
  const JsonNode& settings = declaration.settings;
  ASSIGN_OR_RETURN(const std::string_view codebook, settings["codebook"].StringOr("3inst"));
  const bool named = !SameName(codebook, "3inst");
  RETURN_IF_ERROR(settings["bits"].Double().status());
  ASSIGN_OR_RETURN(scheme.block_linear, ReadTrellisRate(settings["bits"], named));
  ASSIGN_OR_RETURN(scheme.head, ReadTrellisRate(settings["head_bits"], named));
  ASSIGN_OR_RETURN(scheme.outer_linear, ReadTrellisRate(settings["vision_bits"], named));
  scheme.experts = scheme.block_linear;
  scheme.averaged = scheme.block_linear.bit_hundredths > 0;
  return absl::OkStatus();
}

using Reader = absl::Status (*)(const Declaration&, Dtype, Scheme&);

constexpr Named<Reader> kReaders[] = {
    {"auto-round", ReadAutoRound},
    {"awq", ReadAwq},
    {"bitsandbytes", ReadBitsAndBytes},
    {"compressed-tensors", ReadCompressedTensors},
    {"exl3", ReadExl3},
    {"fbgemm_fp8", ReadFbgemm},
    {"fp8", ReadFp8},
    {"gptq", ReadGptq},
    {"mlx", ReadMlx},
    {"modelopt", ReadModelOpt},
    {"mxfp4", ReadMxfp4},
    {"mxfp8", ReadMxfp8},
    {"quark", ReadQuark},
    {"intel/auto-round", ReadAutoRound},
    {"modelopt_fp4", ReadModelOpt},
};

bool IsModelOpt(const JsonNode& settings) {
  return settings["quant_algo"].present() || settings["kv_cache_quant_algo"].present();
}

// Side files and early configs have no `quant_method`, but each has a key of its own.
absl::StatusOr<std::string_view> MethodOf(const Declaration& declaration) {
  const JsonNode& settings = declaration.settings;
  if (IsModelOpt(settings)) return "modelopt";
  if (settings["quant_method"].present()) return settings["quant_method"].String();
  if (settings["load_in_4bit"].present() || settings["load_in_8bit"].present()) {
    return "bitsandbytes";
  }
  if (settings["w_bit"].present()) return "awq";
  if (settings["desc_act"].present() || settings["damp_percent"].present()) return "gptq";
  if (settings["qformat_weight"].String().value_or("") == "fp8_e4m3") return "fp8";
  if (declaration.config["quantization"]["group_size"].present()) return "mlx";
  return "";
}

bool Declares(const JsonNode& node) {
  return node.present() && (!node.is_object() || node.size() > 0);
}

}  // namespace

std::optional<Declaration> FindDeclaration(const JsonNode& config, const JsonNode& side_file) {
  // ModelOpt's own file says more than the summary that it puts in config.json.
  if (IsModelOpt(side_file["quantization"])) return Declaration{side_file["quantization"], config};
  for (const std::string_view key : {"quantization_config", "compression_config", "quantization"}) {
    for (const bool text_only : {false, true}) {
      const JsonNode settings = text_only ? recipe::FindTextSection(config)[key] : config[key];
      if (!Declares(settings)) continue;
      const JsonNode inner = settings["quantization"];
      return Declaration{IsModelOpt(inner) ? inner : settings, config, text_only};
    }
  }
  if (Declares(side_file) && !side_file["quantization"].present()) {
    return Declaration{side_file, config};
  }
  return std::nullopt;
}

absl::StatusOr<Scheme> ReadScheme(const Declaration& declaration, Dtype dtype) {
  const JsonNode& settings = declaration.settings;
  RETURN_IF_ERROR(settings.Members().status());
  ASSIGN_OR_RETURN(const std::string_view method, MethodOf(declaration));
  const absl::StatusOr<Reader> reader = ParseName(kReaders, "method", method);
  if (!reader.ok()) {
    return NotModelled(settings["quant_method"], absl::StrJoin(NamesIn(kReaders), ", "));
  }
  Scheme scheme;
  scheme.method = NameOf(kReaders, *reader);
  scheme.origin = settings.file();
  const JsonNode in_config = declaration.config["quantization_config"];
  scheme.unnamed = IsModelOpt(in_config) && !in_config["quant_method"].present();
  scheme.skips_towers = declaration.text_only;
  RETURN_IF_ERROR((*reader)(declaration, dtype, scheme));
  return scheme;
}

absl::Status ReadFp8(const Declaration& declaration, Dtype /*dtype*/, Scheme& scheme) {
  const JsonNode& settings = declaration.settings;
  if (settings["modules_to_convert"].size() > 0) {
    return NotModelled(settings["modules_to_convert"], "");
  }
  WeightFormat format = kFp8PerTensor;
  if (settings["weight_block_size"].present()) {
    RETURN_IF_ERROR(ReadTile(settings["weight_block_size"], format));
    ASSIGN_OR_RETURN(const std::string_view scales, settings["scale_fmt"].StringOr("float"));
    if (SameName(scales, "ue8m0")) format.scale_dtype = Dtype::kFloat8E8M0;
  }
  ASSIGN_OR_RETURN(const std::string_view inputs, settings["activation_scheme"].StringOr(""));
  // Mistral's params.json has another key for the same thing.
  ASSIGN_OR_RETURN(const std::string_view scaled, settings["qscheme_act"].StringOr(""));
  if (SameName(inputs, "static") || SameName(scaled, "tensor")) format.fixed_bytes = kScalarBytes;
  QuantizeLinears(format, scheme);

  const JsonNode experts =
      FirstPresent(declaration.config["expert_dtype"], settings["store_dtype"]);
  ASSIGN_OR_RETURN(const std::string_view expert_dtype, experts.StringOr("fp8"));
  if (SameName(expert_dtype, "mxfp4")) {
    scheme.experts = kMxfp4;
  } else if (SameName(expert_dtype, "fp4")) {
    scheme.experts = RowGroups(Dtype::kFloat4E2M1, kMxfp4.group_columns, format.scale_dtype);
  } else if (!SameName(expert_dtype, "fp8")) {
    return NotModelled(experts, "fp8, fp4, mxfp4");
  }
  if (settings["kv_cache_scheme"].present()) scheme.kv_dtype = Dtype::kFloat8E4M3;
  RETURN_IF_ERROR(IgnoreHighPrecisionModules(declaration.config, scheme));
  RETURN_IF_ERROR(ReadIgnored(settings["ignored_layers"], PatternSyntax::kPath, scheme));
  return ReadIgnored(settings["modules_to_not_convert"], PatternSyntax::kPath, scheme);
}

absl::Status NotModelled(const JsonNode& node, std::string_view known) {
  return node.Error(
      absl::StrCat("blockfit does not know this stored layout",
                   known.empty() ? "" : absl::StrCat(" (it knows ", known, ")"),
                   ". Size the checkpoint's own headers (its folder, or a Hub id with --headers), "
                   "or choose a format with --quant"),
      absl::StatusCode::kUnimplemented);
}

absl::Status ReadIgnored(const JsonNode& list, PatternSyntax syntax, Scheme& scheme) {
  if (!list.present()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<JsonNode> items, list.Items());
  for (const JsonNode& item : items) {
    ASSIGN_OR_RETURN(std::string_view pattern, item.String());
    const bool regex = syntax == PatternSyntax::kGlob && absl::ConsumePrefix(&pattern, "re:");
    const absl::Status added =
        scheme.ignored.Add(pattern, regex ? PatternSyntax::kRegex : syntax, 0);
    if (!added.ok()) return item.Error(added.message());
  }
  return absl::OkStatus();
}

absl::Status AddTarget(const JsonNode& node, std::string_view pattern, PatternSyntax syntax,
                       const WeightFormat& format, Scheme& scheme) {
  auto known = std::ranges::find(scheme.formats, format);
  if (known == scheme.formats.end()) known = scheme.formats.insert(known, format);
  if (std::ssize(scheme.formats) > kMaxStoredFormats) {
    return node.Error(absl::StrCat("the limit is ", kMaxStoredFormats, " formats in one model"));
  }
  const absl::Status added =
      scheme.targets.Add(pattern, syntax, static_cast<int>(known - scheme.formats.begin()));
  return added.ok() ? added : node.Error(added.message());
}

void QuantizeLinears(const WeightFormat& format, Scheme& scheme) {
  scheme.block_linear = scheme.outer_linear = scheme.experts = format;
}

absl::StatusOr<int32_t> ReadGroupSize(const JsonNode& node, int32_t fallback) {
  if (!node.present()) return fallback;
  ASSIGN_OR_RETURN(const int64_t size, node.Int(-1, kMaxGroupSize));
  if (size == 0) return node.Error("expected a positive size, or -1 for whole rows");
  return size < 0 ? kWholeDimension : static_cast<int32_t>(size);
}

absl::Status ReadBitsAndGroup(const JsonNode& settings, WeightFormat& format) {
  ASSIGN_OR_RETURN(const int64_t bits,
                   FirstPresent(settings["bits"], settings["w_bit"]).IntOr(format.bits, 2, 8));
  format.bits = static_cast<uint8_t>(bits);
  ASSIGN_OR_RETURN(format.group_columns,
                   ReadGroupSize(FirstPresent(settings["group_size"], settings["q_group_size"]),
                                 format.group_columns));
  return absl::OkStatus();
}

absl::Status ReadTile(const JsonNode& node, WeightFormat& format) {
  if (!node.is_array() || node.size() != 2) return node.Error("expected [rows, columns]");
  ASSIGN_OR_RETURN(format.group_rows, ReadGroupSize(node[size_t{0}], kWholeDimension));
  ASSIGN_OR_RETURN(format.group_columns, ReadGroupSize(node[size_t{1}], kWholeDimension));
  return absl::OkStatus();
}

}  // namespace blockfit
