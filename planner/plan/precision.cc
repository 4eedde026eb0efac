#include "planner/plan/precision.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_join.h"
#include "fmt/format.h"
#include "planner/hardware/gpu.h"
#include "quant/base/errors.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"
#include "quant/base/units.h"

namespace blockfit {
namespace {

constexpr int kBfloat16From = 80;

bool Below(const Setup& setup, int compute_capability) {
  return setup.compute_capability > 0 && setup.compute_capability < compute_capability;
}

absl::StatusOr<Dtype> EngineDtype(const Setup& setup) {
  const bool no_float16 = Lists(setup.profile->float16_refused, setup.inventory->model_type);
  const bool no_bfloat16 = Below(setup, kBfloat16From);
  if (const std::optional<Dtype> asked = setup.request->dtype) {
    if (asked != Dtype::kFloat16 && asked != Dtype::kBfloat16 && asked != Dtype::kFloat32) {
      return BadInput("engines compute in float16, bfloat16 or float32, not {}; see --quant",
                      DtypeName(*asked));
    }
    if (asked == Dtype::kBfloat16 && no_bfloat16) {
      return BadInput("bfloat16 needs compute capability 8.0, and this GPU has {}; use float16",
                      ComputeCapabilityName(setup.compute_capability));
    }
    if (asked == Dtype::kFloat16 && no_float16) {
      return BadInput("{} refuses float16 for {} as unstable; use bfloat16 or float32",
                      EngineTitle(setup.engine()), setup.inventory->model_type);
    }
    return *asked;
  }
  if (no_bfloat16) return no_float16 ? Dtype::kFloat32 : Dtype::kFloat16;
  // A float32 model is cast to the GPU's preferred 16-bit type.
  return setup.inventory->dtype == Dtype::kFloat16 && !no_float16 ? Dtype::kFloat16
                                                                  : Dtype::kBfloat16;
}

// The engine's name for the method that runs these weights; empty if they are not quantized.
std::string_view MethodOf(const Footprint& footprint) {
  switch (footprint.quant) {
    case Quant::kAuto:
      return footprint.stored->method;
    case Quant::kInt8:
      return "compressed-tensors";
    case Quant::kNf4:
      return "bitsandbytes";
    case Quant::kFp8:
      return "fp8";
    case Quant::kNone:
      break;
  }
  return {};
}

absl::Status CheckFormatRuns(const Setup& setup) {
  const std::string_view method = MethodOf(setup.footprint);
  if (method.empty()) return absl::OkStatus();
  const bool amd = std::ranges::any_of(
      setup.gpus(), [](const Gpu& gpu) { return gpu.vendor == GpuVendor::kAmd; });
  const auto runs = [&](const std::pair<std::string, int>& format) {
    return !Below(setup, format.second) &&
           (!amd || Lists(setup.profile->amd_formats, format.first));
  };
  const auto& formats = setup.profile->formats;
  const auto format = std::ranges::find(formats, method, &std::pair<std::string, int>::first);
  if (format != formats.end() && runs(*format)) return absl::OkStatus();

  std::vector<std::string_view> others;
  for (const auto& other : formats) {
    if (runs(other)) others.push_back(other.first);
  }
  std::string reason = "has no built-in support for it";
  if (format != formats.end()) {
    reason = amd ? "does not run it on AMD GPUs"
                 : fmt::format("needs compute capability {} for it, and this GPU has {}",
                               ComputeCapabilityName(format->second),
                               ComputeCapabilityName(setup.compute_capability));
  }
  return Error(absl::StatusCode::kFailedPrecondition,
               "the weights are {} ({}), and {} {} {}; here it runs unquantized weights, {}",
               setup.footprint.quant_name(), method, EngineTitle(setup.engine()),
               setup.profile->Versions(), reason, absl::StrJoin(others, ", "));
}

absl::StatusOr<KvDtype> CacheDtype(const Setup& setup) {
  KvDtype dtype = setup.request->kv_dtype;
  const StoredQuantization* const stored = setup.footprint.stored;
  if (dtype == KvDtype::kAuto && stored != nullptr && stored->kv_dtype &&
      DtypeBits(*stored->kv_dtype) == 8) {
    dtype = KvDtype::kFp8;
  }
  const bool sparse =
      std::ranges::any_of(setup.inventory->distinct_blocks, [](const BlockInventory& block) {
        return block.attention && block.attention->is_latent() &&
               block.attention->indexer_width > 0;
      });
  if (dtype == KvDtype::kFp8DsMla && !sparse) {
    return BadInput("fp8_ds_mla is for sparse latent attention, which this model lacks; use fp8");
  }
  if (dtype == KvDtype::kFp8 && sparse) return KvDtype::kFp8DsMla;
  if ((dtype == KvDtype::kFp8 || dtype == KvDtype::kBfloat16) && Below(setup, kBfloat16From)) {
    return Error(absl::StatusCode::kFailedPrecondition,
                 "a {} cache needs compute capability 8.0, and this GPU has {}", KvDtypeName(dtype),
                 ComputeCapabilityName(setup.compute_capability));
  }
  return dtype;
}

}  // namespace

absl::Status ResolvePrecision(Setup& setup) {
  FormatRequest format = {.dtype = setup.request->dtype, .quant = setup.request->quant};
  const bool petals = setup.engine() == EngineKind::kPetals;
  if (!petals) {
    ASSIGN_OR_RETURN(format.dtype, EngineDtype(setup));
  } else if (format.quant == Quant::kAuto) {
    format.quant = Quant::kNf4;
  } else if (format.quant == Quant::kFp8) {
    return BadInput("Petals quantizes to nf4 or int8, or not at all; it has no fp8");
  }
  ASSIGN_OR_RETURN(setup.footprint, ComputeFootprint(*setup.model, format));
  // Below this, padding and rounding cannot overflow.
  if (setup.footprint.weight_bytes + setup.footprint.buffer_bytes > kMaxGpuBytes) {
    return BadInput("the weights are past a plan's limit of {}", FormatBytes(kMaxGpuBytes));
  }
  setup.settings.dtype = setup.footprint.dtype;
  setup.settings.quant = setup.footprint.quant_name();
  if (petals) return absl::OkStatus();
  if (format.quant == Quant::kAuto && IsGguf(*setup.model)) {
    ASSIGN_OR_RETURN(setup.gguf, SumGguf(*setup.model, setup.inventory->num_blocks()));
    setup.settings.quant = "gguf";
  }
  RETURN_IF_ERROR(CheckFormatRuns(setup));
  ASSIGN_OR_RETURN(setup.settings.kv_dtype, CacheDtype(setup));
  return absl::OkStatus();
}

}  // namespace blockfit
