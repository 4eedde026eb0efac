#include "planner/calibrate/logged_request.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "planner/calibrate/profile.h"
#include "planner/calibrate/startup_log.h"
#include "planner/footprint/footprint.h"
#include "planner/hardware/gpu.h"
#include "planner/inventory/inventory.h"
#include "planner/model/model.h"
#include "planner/plan/request.h"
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

absl::Status MergeEngine(const StartupLog& log, Engine& engine) {
  if (engine.kind != EngineKind::kVllm) {
    return BadInput("only vLLM's logs can be read, not {}'s", EngineKindName(engine.kind));
  }
  if (log.version.empty() && !engine.version) {
    return BadInput(
        "the log does not give vLLM's version: include the line \"Initializing a V1 LLM engine "
        "(vX.Y.Z)\", "
        "or pass --engine vllm@X.Y.Z");
  }
  // The flag wins, since a build from source may call itself 0.1.dev1.
  if (!engine.version) {
    ASSIGN_OR_RETURN(engine, ParseEngine(absl::StrCat("vllm@", log.version)));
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

absl::Status MergePrecision(const Model& model, const StartupLog& log, PlanRequest& request) {
  if (!log.dtype.empty() && log.dtype != "auto") {
    const std::optional<Dtype> dtype = ParseDtype(log.dtype);
    if (!dtype) return BadInput("the log has the unknown dtype '{}'", Abbreviate(log.dtype));
    if (request.dtype && request.dtype != dtype) {
      return BadInput("--dtype contradicts the log's {}", DtypeName(*dtype));
    }
    request.dtype = dtype;
  }
  if (!log.kv_dtype.empty() && request.kv_dtype == KvDtype::kAuto) {
    ASSIGN_OR_RETURN(request.kv_dtype, ParseKvDtype(log.kv_dtype));
  }
  // On a quantized checkpoint, the argument only picks kernels.
  if (log.quantization.empty() || model.is_quantized() || request.quant != Quant::kAuto)
    return absl::OkStatus();
  if (log.quantization == "bitsandbytes") {
    request.quant = Quant::kNf4;
  } else if (log.quantization == "fp8" || log.quantization == "fp8_per_tensor") {
    request.quant = Quant::kFp8;
  } else {
    return BadInput(
        "the log has quantization '{}', but the model is not quantized: name the checkpoint that "
        "was served",
        Abbreviate(log.quantization));
  }
  return absl::OkStatus();
}

absl::Status MergeParallelism(const Inventory& inventory, const StartupLog& log,
                              PlanRequest& request) {
  // Data-parallel ranks of a dense model are replicas. Those of a sparse one share its experts.
  const int64_t groups =
      HasExperts(inventory) ? std::clamp<int64_t>(log.dp.value_or(1), 1, kMaxGpus) : 1;
  if (groups > 1) request.dp_attention = groups;
  if (log.tp) {
    RETURN_IF_ERROR(Merge<int64_t>("--tp", *log.tp * groups, request.tp));
    request.gpus.reset();
  }
  request.expert_parallel = log.expert_parallel.value_or(request.expert_parallel);
  return Merge("--pp", log.pp, request.pp);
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
  ASSIGN_OR_RETURN(const Inventory* inventory, model.inventory());
  RETURN_IF_ERROR(MergeEngine(log, request.engine));
  RETURN_IF_ERROR(MergeGpu(log, request.gpu));
  RETURN_IF_ERROR(MergePrecision(model, log, request));
  RETURN_IF_ERROR(MergeParallelism(*inventory, log, request));
  RETURN_IF_ERROR(Merge("--context", log.context, request.context));
  RETURN_IF_ERROR(Merge("--utilization", log.utilization, request.utilization));
  RETURN_IF_ERROR(
      Merge("--max-batched-tokens", log.max_batched_tokens, request.max_batched_tokens));
  RETURN_IF_ERROR(Merge("--max-seqs", log.max_seqs, request.max_seqs));
  RETURN_IF_ERROR(Merge("--page-tokens", log.page_tokens, request.page_tokens));
  RETURN_IF_ERROR(Merge("--prefix-caching", log.prefix_caching, request.prefix_caching));
  if (request.eager && log.eager == false)
    return BadInput("--eager is set, but the log says enforce_eager=False");
  request.eager = log.eager.value_or(request.eager);
  request.text_only = log.text_only.value_or(request.text_only);
  request.lengths.clear();
  request.corrections = {};
  request.suggest = false;
  return request;
}

}  // namespace blockfit
