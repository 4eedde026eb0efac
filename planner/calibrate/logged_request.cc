#include "planner/calibrate/logged_request.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "planner/calibrate/profile.h"
#include "planner/calibrate/startup_log.h"
#include "planner/engine/engine.h"
#include "planner/footprint/footprint.h"
#include "planner/hardware/gpu.h"
#include "planner/inventory/inventory.h"
#include "planner/model/model.h"
#include "planner/plan/plan.h"
#include "planner/plan/request.h"
#include "planner/plan/result.h"
#include "quant/base/errors.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"
#include "quant/base/text.h"
#include "quant/base/units.h"
#include "quant/layout/dtype.h"

namespace blockfit {
namespace {

template <typename T>
absl::Status Merge(std::string_view flag, const std::optional<T>& logged, std::optional<T>& given) {
  if (logged && given && *logged != *given)
    return BadInput("{} is {}, but the log says {}", flag, *given, *logged);
  if (logged) given = logged;
  return absl::OkStatus();
}

absl::Status MergeSwitch(std::string_view flag, std::optional<bool> logged, bool& given) {
  if (given && logged == false) return BadInput("{} is set, but not in the logged run", flag);
  given = logged.value_or(given);
  return absl::OkStatus();
}

absl::Status MergeEngine(const StartupLog& log, Engine& engine) {
  const EngineTraits& writer = EngineOf(log.engine).traits();
  const std::string_view name = EngineKindName(log.engine);
  if (engine.kind != log.engine) {
    return BadInput("the log is {}'s, not {}'s; pass --engine {}@X.Y.Z", writer.title,
                    EngineTitle(engine.kind), name);
  }
  if (writer.version_line.empty() && !engine.version) {
    return BadInput("{} does not log its version; pass --engine {}@X.Y.Z", writer.title, name);
  }
  if (log.version.empty() && !engine.version) {
    return BadInput(
        "the log does not give {}'s version: include the line \"{}\", or pass --engine {}@X.Y.Z",
        writer.title, writer.version_line, name);
  }
  const absl::StatusOr<Engine> logged = ParseEngine(absl::StrCat(name, "@", log.version));
  if (!engine.version) {
    ASSIGN_OR_RETURN(engine, logged);
  }
  // A build from source may call itself 0.1.dev1, or go by the release before or after it.
  const bool release = log.version.find("dev") == std::string::npos;
  if (release && logged.ok() && logged->version &&
      (logged->version->major != engine.version->major ||
       logged->version->minor != engine.version->minor)) {
    return BadInput("--engine is {}, but the log says {}", EngineName(engine), EngineName(*logged));
  }
  return absl::OkStatus();
}

absl::Status MergeGpu(const StartupLog& log, Gpu& gpu) {
  if (gpu.memory_bytes == 0) {
    if (!log.gpu_bytes) {
      return BadInput(
          "the log does not give the GPU's memory (\"Free memory on device (N/N GiB)\"): pass "
          "--gpu");
    }
    gpu.memory_bytes = *log.gpu_bytes;
  } else if (log.gpu_bytes && !SimilarGpuMemory(*log.gpu_bytes, gpu.memory_bytes)) {
    return BadInput("the log is from a GPU of {}, which is not {}", FormatBytes(*log.gpu_bytes),
                    GpuLabel(gpu));
  }
  return absl::OkStatus();
}

absl::Status MergeDtype(const StartupLog& log, std::optional<Dtype>& given) {
  if (log.dtype.empty() || log.dtype == "auto") return absl::OkStatus();
  const std::optional<Dtype> dtype = ParseDtype(log.dtype);
  if (!dtype) return BadInput("the log has the unknown dtype '{}'", Abbreviate(log.dtype));
  if (given && given != dtype)
    return BadInput("--dtype contradicts the log's {}", DtypeName(*dtype));
  given = dtype;
  return absl::OkStatus();
}

absl::Status MergeQuant(const Model& model, const StartupLog& log, Quant& given) {
  const std::string_view method = log.quantization;
  // On a quantized checkpoint, the method only picks kernels.
  if (method.empty() || (model.is_quantized() && given == Quant::kAuto)) return absl::OkStatus();
  std::optional<Quant> logged;
  if (method == "None") logged = Quant::kNone;
  if (method == "bitsandbytes") logged = given == Quant::kInt8 ? given : Quant::kNf4;
  if (method == "fp8" || method == "fp8_per_tensor") logged = Quant::kFp8;
  if (given != Quant::kAuto) {
    // Other methods, such as compressed-tensors, may stand for any format. The weights will tell.
    if (logged ? given == logged : given != Quant::kNone) return absl::OkStatus();
    return BadInput("--quant is {}, but the log says quantization={}", QuantName(given),
                    Abbreviate(method));
  }
  if (!logged) {
    return BadInput(
        "the log has quantization '{}', but the model is not quantized: name the checkpoint that "
        "was served",
        Abbreviate(method));
  }
  if (logged != Quant::kNone) given = *logged;
  return absl::OkStatus();
}

absl::Status MergeParallelism(const Inventory& inventory, const StartupLog& log,
                              PlanRequest& request) {
  // Data-parallel ranks of a dense model are replicas. Those of a sparse one share its experts.
  const int64_t dp = std::clamp<int64_t>(log.dp.value_or(1), 1, kMaxGpus);
  const int64_t groups = HasExperts(inventory) ? dp : 1;
  if (log.dp) {
    if (request.dp_attention > 1 && request.dp_attention != groups) {
      return BadInput("--dp-attention is {}, but the log says {}", request.dp_attention, groups);
    }
    request.dp_attention = groups;
  }
  const bool may_be_replicas = request.tp || request.pp;
  RETURN_IF_ERROR(Merge("--pp", log.pp, request.pp));
  if (log.tp) {
    const int64_t tp = std::clamp<int64_t>(*log.tp, 1, kMaxGpus) * groups;
    RETURN_IF_ERROR(Merge<int64_t>("--tp", *log.tp * groups, request.tp));
    const int64_t replica = tp * std::clamp<int64_t>(request.pp.value_or(1), 1, kMaxGpus);
    const int64_t run = replica * dp / groups;
    const int64_t gpus = std::exchange(request.gpus, std::nullopt).value_or(run);
    if (gpus != run && gpus != replica && (!may_be_replicas || gpus % replica != 0)) {
      return BadInput("--gpu counts {}, but the logged run has {}", FormatCount(gpus, "GPU"), run);
    }
  }
  return MergeSwitch("--expert-parallel", log.expert_parallel, request.expert_parallel);
}

// A log can say `auto`, or leave a setting at its default. Only a plan shows what that came to.
absl::Status MergeDefaults(const Model& model, const StartupLog& log, PlanRequest& request) {
  PlanRequest logged = request;
  if (!log.kv_dtype.empty()) {
    ASSIGN_OR_RETURN(logged.kv_dtype, ParseKvDtype(log.kv_dtype));
  }
  if (request.kv_dtype == KvDtype::kAuto) request.kv_dtype = logged.kv_dtype;
  if (log.lists_arguments) logged.utilization = log.utilization;
  ASSIGN_OR_RETURN(const PlanResult by_flags, Plan(model, request));
  ASSIGN_OR_RETURN(const PlanResult by_log, Plan(model, logged));
  const auto cache_type = [](const PlanSettings& settings) {
    return settings.kv_dtype == KvDtype::kAuto ? DtypeName(settings.dtype)
                                               : KvDtypeName(settings.kv_dtype);
  };
  if (cache_type(by_flags.settings) != cache_type(by_log.settings)) {
    return BadInput("--kv-dtype is {}, but the log says {}", KvDtypeName(request.kv_dtype),
                    log.kv_dtype);
  }
  if (by_flags.settings.utilization != by_log.settings.utilization) {
    return BadInput("--utilization is {}, but the logged run has the default, {}",
                    by_flags.settings.utilization, by_log.settings.utilization);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<PlanRequest> LoggedRequest(const Model& model, const StartupLog& log,
                                          PlanRequest request) {
  if (!log.unmodelled.empty()) {
    return Error(
        absl::StatusCode::kUnimplemented,
        "the logged run sets {}, whose memory a plan does not follow; calibrate on a run without",
        absl::StrJoin(log.unmodelled, " and "));
  }
  if (request.cache_bytes) {
    return BadInput("--cache-bytes fixes the cache, which then says nothing of the overheads");
  }
  ASSIGN_OR_RETURN(const Inventory* inventory, model.inventory());
  RETURN_IF_ERROR(MergeEngine(log, request.engine));
  RETURN_IF_ERROR(MergeGpu(log, request.gpu));
  RETURN_IF_ERROR(MergeDtype(log, request.dtype));
  RETURN_IF_ERROR(MergeQuant(model, log, request.quant));
  RETURN_IF_ERROR(MergeParallelism(*inventory, log, request));
  RETURN_IF_ERROR(Merge("--context", log.context, request.context));
  RETURN_IF_ERROR(Merge("--utilization", log.utilization, request.utilization));
  RETURN_IF_ERROR(
      Merge("--max-batched-tokens", log.max_batched_tokens, request.max_batched_tokens));
  RETURN_IF_ERROR(Merge("--max-seqs", log.max_seqs, request.max_seqs));
  RETURN_IF_ERROR(Merge("--page-tokens", log.page_tokens, request.page_tokens));
  RETURN_IF_ERROR(Merge("--prefix-caching", log.prefix_caching, request.prefix_caching));
  RETURN_IF_ERROR(MergeSwitch("--eager", log.eager, request.eager));
  RETURN_IF_ERROR(MergeSwitch("--text-only", log.text_only, request.text_only));
  request.features.attention_backend = log.attention_backend;
  request.lengths.clear();
  request.corrections = {};
  request.suggest = false;
  RETURN_IF_ERROR(MergeDefaults(model, log, request));
  return request;
}

}  // namespace blockfit
