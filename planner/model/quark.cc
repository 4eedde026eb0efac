// The configs of AMD's Quark.

#include <cstddef>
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

constexpr Named<Dtype> kQuarkValues[] = {
    {"fp8_e4m3", Dtype::kFloat8E4M3}, {"fp8_e5m2", Dtype::kFloat8E5M2},
    {"fp6_e2m3", Dtype::kFloat6E2M3}, {"fp6_e3m2", Dtype::kFloat6E3M2},
    {"fp4", Dtype::kFloat4E2M1},      {"int8", Dtype::kInt8},
    {"uint8", Dtype::kUint8},
};

absl::Status ReadGranularity(const JsonNode& stage, WeightFormat& format) {
  ASSIGN_OR_RETURN(const std::string_view granularity, stage["qscheme"].String());
  if (granularity == "per_tensor") return absl::OkStatus();
  if (granularity == "per_block") return ReadTile(stage["block_size"], format);
  format.group_rows = 1;
  if (granularity == "per_channel") return absl::OkStatus();
  if (granularity != "per_group") {
    return NotModelled(stage["qscheme"], "per_tensor, per_channel, per_group, per_block");
  }
  ASSIGN_OR_RETURN(format.group_columns, ReadGroupSize(stage["group_size"], kWholeDimension));
  return absl::OkStatus();
}

// One step of quantization, of weights or of inputs. Integers always have zero points.
absl::StatusOr<WeightFormat> ReadStage(const JsonNode& stage, Dtype dtype) {
  ASSIGN_OR_RETURN(const std::string_view type, stage["dtype"].String());
  WeightFormat format = {
      .layout = Layout::kAwq, .dtype = dtype, .scale_dtype = dtype, .bits = 4, .zero_points = true};
  if (type != "int4" && type != "uint4") {
    const absl::StatusOr<Dtype> values = ParseName(kQuarkValues, "dtype", type);
    if (!values.ok())
      return NotModelled(stage["dtype"],
                         absl::StrJoin(NamesIn(kQuarkValues), ", ") + ", int4, uint4");
    format = {.layout = Layout::kScaled,
              .dtype = *values,
              .scale_dtype = dtype,
              .zero_points = !IsFloating(*values)};
  }
  if (stage["scale_format"].String().value_or("") == "e8m0") {
    format.scale_dtype = Dtype::kFloat8E8M0;
  } else if (stage["scale_type"].String().value_or("") == "float32" || type.ends_with("int8")) {
    format.scale_dtype = Dtype::kFloat32;
  }
  RETURN_IF_ERROR(ReadGranularity(stage, format));
  return format;
}

// A second stage quantizes the scales of the first, as in NVFP4.
absl::StatusOr<WeightFormat> ReadStages(const JsonNode& stages, Dtype dtype) {
  if (!stages.is_array()) return ReadStage(stages, dtype);
  ASSIGN_OR_RETURN(WeightFormat format, ReadStage(stages[size_t{0}], dtype));
  if (stages.size() == 1) return format;
  if (stages.size() > 2 || !stages[1]["is_scale_quant"].Bool().value_or(false)) {
    return NotModelled(stages, "a second stage only for the scales");
  }
  ASSIGN_OR_RETURN(const WeightFormat scales, ReadStage(stages[1], dtype));
  format.scale_dtype = scales.dtype;
  return WithScalars(1, format);
}

// Only a stage that was calibrated stores anything: a scale, and for integers a zero point.
absl::StatusOr<int32_t> CalibratedInputBytes(const JsonNode& inputs, Dtype dtype) {
  const JsonNode last = inputs.is_array() && inputs.size() > 0 ? inputs[inputs.size() - 1] : inputs;
  if (!last.present() || last["is_dynamic"].Bool().value_or(false)) return 0;
  ASSIGN_OR_RETURN(const WeightFormat format, ReadStage(last, dtype));
  return static_cast<int32_t>(DtypeBytes(format.scale_dtype)) + (format.zero_points ? 1 : 0);
}

absl::StatusOr<WeightFormat> ReadQuarkLayer(const JsonNode& layer, Dtype dtype) {
  RETURN_IF_ERROR(layer.Members().status());
  if (!layer["weight"].present()) return WeightFormat{};
  ASSIGN_OR_RETURN(WeightFormat format, ReadStages(layer["weight"], dtype));
  ASSIGN_OR_RETURN(const int32_t bytes, CalibratedInputBytes(layer["input_tensors"], dtype));
  format.fixed_bytes += bytes;
  return format;
}

}  // namespace

absl::Status ReadQuark(const Declaration& declaration, Dtype dtype, Scheme& scheme) {
  const JsonNode& settings = declaration.settings;
  const JsonNode storage = settings["export"]["weight_format"];
  if (storage.String().value_or("real_quantized") != "real_quantized")
    return NotModelled(storage, "real_quantized");
  if (settings["export"]["kv_cache_group"].size() > 0) scheme.kv_dtype = Dtype::kFloat8E4M3;

  const JsonNode classes = settings["layer_type_quant_config"];
  const JsonNode linear = classes["Linear"];
  if (classes.size() > (linear.present() ? 1U : 0U))
    return NotModelled(classes, "the class Linear");
  ASSIGN_OR_RETURN(
      scheme.head,
      ReadQuarkLayer(linear.present() ? linear : settings["global_quant_config"], dtype));
  QuantizeLinears(scheme.head, scheme);
  if (settings["layer_quant_config"].present()) {
    ASSIGN_OR_RETURN(const auto layers, settings["layer_quant_config"].Members());
    for (const auto& [pattern, layer] : layers) {
      ASSIGN_OR_RETURN(const WeightFormat format, ReadQuarkLayer(layer, dtype));
      RETURN_IF_ERROR(AddTarget(layer, pattern, PatternSyntax::kGlob, format, scheme));
    }
  }
  return ReadIgnored(settings["exclude"], PatternSyntax::kGlob, scheme);
}

}  // namespace blockfit
