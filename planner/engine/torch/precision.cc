#include "planner/engine/torch/precision.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_join.h"
#include "fmt/format.h"
#include "planner/engine/engine.h"
#include "planner/engine/torch/draft.h"
#include "planner/footprint/cache.h"
#include "planner/hardware/gpu.h"
#include "quant/base/errors.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"

namespace blockfit {
namespace {

constexpr int kBfloat16From = 80;

bool Below(const Setup& setup, int compute_capability) {
  return setup.compute_capability > 0 && setup.compute_capability < compute_capability;
}

absl::StatusOr<Dtype> EngineDtype(const Setup& setup, const TorchRules& rules) {
  const bool no_float16 = setup.inventory->HasAnyTrait(rules.float16_refused);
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
                      setup.engine->title(), setup.inventory->model_type);
    }
    return *asked;
  }
  if (no_bfloat16) return no_float16 ? Dtype::kFloat32 : Dtype::kFloat16;
  // A float32 model is cast to the GPU's preferred 16-bit type or, if it pools, to the finer one.
  const Dtype stored = setup.inventory->dtype.value_or(Dtype::kFloat32);
  const bool finer = stored == Dtype::kFloat16 || (stored == Dtype::kFloat32 && setup.pools);
  return finer && !no_float16 ? Dtype::kFloat16 : Dtype::kBfloat16;
}

// These belong to runtimes of their own. A plan still shows what memory their weights would leave.
bool IsForeign(std::string_view method) { return method == "exl3" || method == "mlx"; }

absl::Status CheckFormatRuns(const Setup& setup, const TorchRules& rules) {
  const std::string_view method = QuantMethod(setup.footprint);
  if (method.empty() || IsForeign(method)) return absl::OkStatus();
  const bool amd = std::ranges::any_of(
      setup.gpus(), [](const Gpu& gpu) { return gpu.vendor == GpuVendor::kAmd; });
  const auto runs = [&](const std::pair<std::string, int>& format) {
    return !Below(setup, format.second) &&
           (!amd || std::ranges::count(rules.amd_formats, format.first) > 0);
  };
  const auto& formats = rules.formats;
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
               setup.footprint.quant_name(), method, setup.engine->title(),
               setup.profile->Versions(), reason, absl::StrJoin(others, ", "));
}

bool KeepsNvfp4Cache(const Setup& setup, const TorchRules& rules) {
  const auto has_kernels = [&rules](const Gpu& gpu) {
    return std::ranges::count(rules.nvfp4_cache_on, gpu.compute_capability / 10) > 0;
  };
  return std::ranges::all_of(setup.gpus(), has_kernels) &&
         !AnyAttention(setup, &AttentionGeometry::is_latent);
}

// What `auto` comes to: the checkpoint's choice, where the engine can follow it.
KvDtype StoredCacheDtype(const Setup& setup, const TorchRules& rules) {
  const int bits = DtypeBits(setup.footprint.kv_dtype());
  const StoredQuantization* const stored = setup.footprint.stored;
  if (stored != nullptr && stored->kv_dtype_beside && rules.needs_quant_method)
    return KvDtype::kAuto;
  if (bits == 8) return KvDtype::kFp8;
  if (bits > 8 || rules.nvfp4_cache_on.empty()) return KvDtype::kAuto;
  if (KeepsNvfp4Cache(setup, rules)) return KvDtype::kNvfp4;
  // The engine would try and fail, so the launch command has to name another.
  return setup.settings.dtype == Dtype::kFloat16 ? KvDtype::kFloat16 : KvDtype::kBfloat16;
}

absl::StatusOr<KvDtype> CacheDtype(const Setup& setup, const TorchRules& rules) {
  KvDtype dtype = setup.request->kv_dtype;
  if (dtype == KvDtype::kAuto) dtype = StoredCacheDtype(setup, rules);
  if (dtype == KvDtype::kNvfp4 && !KeepsNvfp4Cache(setup, rules)) {
    return Error(absl::StatusCode::kFailedPrecondition,
                 "{} {} keeps no NVFP4 cache for this model on this GPU; use fp8",
                 setup.engine->title(), setup.profile->Versions());
  }
  if (dtype != KvDtype::kAuto && setup.inventory->HasAnyTrait(rules.plain_caches)) {
    return BadInput("{} ignores the cache's dtype for {}; leave it at auto", setup.engine->title(),
                    setup.inventory->model_type);
  }
  const bool sparse = AnyAttention(setup, [](const AttentionGeometry& layer) {
    return layer.is_latent() && layer.indexer_width > 0;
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

Dtype ElementType(const PlanSettings& settings) {
  switch (settings.kv_dtype) {
    case KvDtype::kAuto:
      return settings.dtype;
    case KvDtype::kFloat16:
    case KvDtype::kBfloat16:
      return Dtype::kBfloat16;
    case KvDtype::kNvfp4:
      return Dtype::kFloat4E2M1;
    default:
      return Dtype::kFloat8E4M3;
  }
}

}  // namespace

std::string_view QuantMethod(const Footprint& footprint) {
  switch (footprint.quant) {
    case Quant::kAuto:
      return footprint.stored->method;
    case Quant::kInt8:
      return "compressed-tensors";
    case Quant::kNf4:
      return "bitsandbytes";
    case Quant::kFp8:
    case Quant::kFp8Block:
      return "fp8";
    case Quant::kAwq:
    case Quant::kGptq:
      return QuantName(footprint.quant);
    case Quant::kNvfp4:
      return "modelopt";
    case Quant::kMxfp4:
      return HasExperts(*footprint.inventory) ? "mxfp4" : "compressed-tensors";
    case Quant::kInt8Experts:
      return "experts_int8";
    case Quant::kNone:
      break;
  }
  return {};
}

std::optional<Hazard> FormatHazard(const Setup& setup, const TorchRules& rules) {
  const StoredQuantization* stored = setup.footprint.stored;
  if (stored == nullptr) return std::nullopt;
  if (IsForeign(stored->method)) {
    return Hazard{
        .sentence =
            "{engine} {will} refuse these weights, for which it has no built-in support. The "
            "figures are for their stored size; --quant plans another format.",
        .certain = true};
  }
  if (stored->act_order && rules.refuses_act_order) {
    return Hazard{
        .sentence =
            "{engine} {will} refuse these weights: this version no longer runs GPTQ with desc_act.",
        .certain = true};
  }
  if (!stored->unnamed || !rules.needs_quant_method) return std::nullopt;
  return Hazard{.sentence =
                    "{engine} {will} take these weights for unquantized ones, since "
                    "quantization_config has no "
                    "quant_method. Set that to \"modelopt\" in config.json."};
}

absl::Status ResolvePrecision(const TorchRules& rules, Setup& setup) {
  FormatRequest format = {.quant = setup.request->quant};
  ASSIGN_OR_RETURN(format.dtype, EngineDtype(setup, rules));
  RETURN_IF_ERROR(SizeWeights(format, setup));
  if (setup.model->is_estimated()) setup.settings.quant = "stored";
  if (format.quant == Quant::kAuto && IsGguf(*setup.model)) {
    ASSIGN_OR_RETURN(setup.gguf, SumGguf(*setup.model, setup.inventory->num_blocks()));
    setup.settings.quant = "gguf";
  }
  RETURN_IF_ERROR(CheckFormatRuns(setup, rules));
  ASSIGN_OR_RETURN(setup.settings.kv_dtype, CacheDtype(setup, rules));
  return absl::OkStatus();
}

absl::StatusOr<CacheKinds> SortCaches(const Setup& setup, const TorchRules& rules) {
  if (setup.inventory->HasAnyTrait(rules.expanded_latents)) {
    return UnmodelledPaging("latent attention that this engine keeps expanded");
  }
  const PlanSettings& settings = setup.settings;
  const Features& features = setup.features();
  ASSIGN_OR_RETURN(Draft draft, SizeDraft(setup, rules));
  draft.cache.windows = !features.keeps_all_tokens;
  return CacheKinds::Sort(
      *setup.inventory,
      {.dtype = settings.dtype,
       .kv_dtype = ElementType(settings),
       .scaled_latent = settings.kv_dtype == KvDtype::kFp8DsMla,
       .state_dtype =
           features.state_dtype.value_or(rules.float32_state ? Dtype::kFloat32 : settings.dtype),
       .forces_state_dtype = features.state_dtype.has_value(),
       .proposed_tokens = features.speculation ? features.speculation->tokens : 0,
       .ranks = setup.attention_tp()},
      draft.cache);
}

int64_t ImageTokens(const Setup& setup) {
  if (!AnyAttention(setup, [](const auto& layer) { return layer.span == AttentionSpan::kCross; }))
    return 0;
  int64_t tokens = 0;
  for (const TowerInventory& tower : setup.inventory->towers)
    tokens = std::max(tokens, tower.max_item_tokens);
  return setup.towers ? std::min(tokens, kMaxContextTokens) : 0;
}

int64_t BasePageTokens(const Setup& setup, int64_t usual) {
  const bool sparse =
      AnyAttention(setup, [](const auto& layer) { return layer.indexer_width > 0; });
  return setup.request->page_tokens.value_or(sparse ? kLatentPageTokens : usual);
}

}  // namespace blockfit
