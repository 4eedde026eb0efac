// The configs of NVIDIA's Model Optimizer: hf_quant_config.json, or its summary in config.json.

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_join.h"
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

// The scalars are `input_scale` and `weight_scale_2`. The AWQ and SmoothQuant algorithms are left
// out: the config does not say which modules keep a `pre_quant_scale`.
constexpr Named<WeightFormat> kAlgorithms[] = {
    {"FP8", WithScalars(1, kFp8PerTensor)},
    {"FP8_PER_CHANNEL_PER_TOKEN", kFp8PerChannel},
    {"FP8_PB_WO", kFp8PerBlock},
    {"MXFP8", kMxfp8},
    {"W8A16", kInt8PerChannel},
    {"NVFP4", WithScalars(2, Nvfp4(16))},
    {"W4A16_NVFP4", WithScalars(1, Nvfp4(16))},
    {"W4A8_NVFP4_FP8", WithScalars(2, Nvfp4(32))},
    {"MXFP4", kMxfp4},
    {"W4A8_MXFP4_FP8", WithScalars(1, kMxfp4)},
};

constexpr Named<Dtype> kKvAlgorithms[] = {
    {"FP8", Dtype::kFloat8E4M3}, {"INT8", Dtype::kInt8}, {"NVFP4", Dtype::kFloat4E2M1}};

absl::StatusOr<WeightFormat> ReadAlgorithm(const JsonNode& settings) {
  ASSIGN_OR_RETURN(const std::string_view name, settings["quant_algo"].String());
  absl::StatusOr<WeightFormat> format = ParseName(kAlgorithms, "algorithm", name);
  if (!format.ok()) {
    return NotModelled(settings["quant_algo"], absl::StrJoin(NamesIn(kAlgorithms), ", "));
  }
  if (format->group_columns != kWholeDimension) {
    ASSIGN_OR_RETURN(format->group_columns,
                     ReadGroupSize(settings["group_size"], format->group_columns));
    if (format->group_rows > 1) format->group_rows = format->group_columns;
  }
  return format;
}

absl::Status ReadKvAlgorithm(const JsonNode& settings, Scheme& scheme) {
  const JsonNode algorithm = settings["kv_cache_quant_algo"];
  if (algorithm.present()) {
    ASSIGN_OR_RETURN(const std::string_view name, algorithm.String());
    if (SameName(name, "none")) return absl::OkStatus();
    const absl::StatusOr<Dtype> dtype = ParseName(kKvAlgorithms, "algorithm", name);
    if (!dtype.ok()) return NotModelled(algorithm, absl::StrJoin(NamesIn(kKvAlgorithms), ", "));
    scheme.kv_dtype = *dtype;
  } else if (settings["kv_cache_scheme"].present()) {
    ASSIGN_OR_RETURN(const int64_t bits, settings["kv_cache_scheme"]["num_bits"].IntOr(8));
    scheme.kv_dtype = bits == 4 ? Dtype::kFloat4E2M1 : Dtype::kFloat8E4M3;
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ReadModelOpt(const Declaration& declaration, Dtype dtype, Scheme& scheme) {
  const JsonNode& settings = declaration.settings;
  RETURN_IF_ERROR(ReadKvAlgorithm(settings, scheme));
  const JsonNode inside = declaration.config["quantization_config"];
  scheme.kv_dtype_beside = inside.present() && !inside["kv_cache_scheme"].present() &&
                           !inside["kv_cache_quant_algo"].present() &&
                           !inside["quantization"].present();
  if (!settings["quant_algo"].present() && scheme.kv_dtype) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::string_view algorithm, settings["quant_algo"].String());
  if (SameName(algorithm, "MIXED_PRECISION")) {
    ASSIGN_OR_RETURN(const auto modules, settings["quantized_layers"].Members());
    for (const auto& [module, module_settings] : modules) {
      ASSIGN_OR_RETURN(const WeightFormat format, ReadAlgorithm(module_settings));
      RETURN_IF_ERROR(AddTarget(module_settings, module, PatternSyntax::kGlob, format, scheme));
    }
    // What was left out of a model that came in FP8 is still in FP8.
    if (const JsonNode original = declaration.config["quantization_config"];
        original["quant_method"].String().value_or("") == "fp8") {
      return ReadFp8({original, declaration.config}, dtype, scheme);
    }
  } else {
    ASSIGN_OR_RETURN(const WeightFormat format, ReadAlgorithm(settings));
    QuantizeLinears(format, scheme);
  }
  RETURN_IF_ERROR(ReadIgnored(settings["ignore"], PatternSyntax::kGlob, scheme));
  return ReadIgnored(settings["exclude_modules"], PatternSyntax::kGlob, scheme);
}

}  // namespace blockfit
