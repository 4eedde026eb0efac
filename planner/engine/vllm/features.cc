// Reads the flags of vLLM that take JSON, or only make sense together.

#include "planner/engine/torch/features.h"

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "planner/engine/vllm/parts.h"
#include "quant/base/errors.h"
#include "quant/base/limits.h"
#include "quant/base/names.h"
#include "quant/base/status_macros.h"
#include "quant/base/text.h"

namespace blockfit {
namespace {

using Method = Speculation::Method;

// Without a method, vLLM tells it from the draft's name.
absl::StatusOr<Method> MethodOf(std::string_view method, std::string_view draft) {
  const std::string name = absl::AsciiStrToLower(method.empty() ? draft : method);
  if (absl::StrContains(name, "ngram") || name == "suffix") return Method::kLookup;
  if (absl::StrContains(name, "dflash")) return Method::kBlockDraft;
  if (absl::StrContains(name, "eagle3")) return Method::kEagle3;
  if (absl::StrContains(name, "eagle")) return Method::kEagle;
  if (name.empty() || name.ends_with("mtp")) return Method::kPredictionLayers;
  if (method.empty() || name == "draft_model") return Method::kDraftModel;
  return Error(absl::StatusCode::kUnimplemented,
               "the speculative method '{}' is not modelled; plan without it, and give the draft's "
               "size on each GPU as --extra-weights",
               Abbreviate(method));
}

absl::Status ReadSpeculation(const PastedSettings& pasted, Features& features) {
  if (!pasted.Has("speculation") && !pasted.Has("speculation_method") && !pasted.Has("draft"))
    return absl::OkStatus();
  Speculation& speculation = features.speculation.emplace();
  std::string method;
  int64_t draft_ranks = 0;
  RETURN_IF_ERROR(pasted.ReadText("speculation", "method", method));
  RETURN_IF_ERROR(pasted.ReadText("speculation_method", "", method));
  RETURN_IF_ERROR(pasted.ReadText("speculation", "model", speculation.draft_name));
  RETURN_IF_ERROR(pasted.ReadText("draft", "", speculation.draft_name));
  RETURN_IF_ERROR(pasted.ReadCount("speculation", "num_speculative_tokens", kMostProposedTokens,
                                   speculation.tokens));
  RETURN_IF_ERROR(pasted.ReadCount("proposed_tokens", "", kMostProposedTokens, speculation.tokens));
  RETURN_IF_ERROR(
      pasted.ReadCount("speculation", "draft_tensor_parallel_size", kMaxGpus, draft_ranks));
  speculation.split_draft = draft_ranks != 1;
  ASSIGN_OR_RETURN(speculation.method, MethodOf(method, speculation.draft_name));
  return absl::OkStatus();
}

absl::Status ReadCompilation(const PastedSettings& pasted, Features& features) {
  std::string level;
  RETURN_IF_ERROR(pasted.ReadText("optimization", "", level));
  std::string mode = level;
  std::string graphs = level == "0" ? "NONE" : "";
  RETURN_IF_ERROR(pasted.ReadText("compilation", "mode", mode));
  RETURN_IF_ERROR(pasted.ReadText("compilation", "cudagraph_mode", graphs));
  features.compiles = mode != "0" && !SameName(mode, "none");
  features.graphs = graphs != "0" && !SameName(graphs, "none");
  return pasted.ReadCount("compilation", "max_cudagraph_capture_size", kMaxContextTokens,
                          features.graph_batch);
}

// Only the connectors that stage the cache on the GPU have a buffer there.
absl::Status ReadTransfer(const PastedSettings& pasted, Features& features) {
  std::string connector;
  std::string device = "cuda";
  RETURN_IF_ERROR(pasted.ReadText("transfer", "kv_connector", connector));
  RETURN_IF_ERROR(pasted.ReadText("transfer", "kv_buffer_device", device));
  if (!absl::StrContains(connector, "Nccl") || device != "cuda") return absl::OkStatus();
  features.transfer_bytes = 1'000'000'000;
  return pasted.ReadCount("transfer", "kv_buffer_size", kMaxGpuBytes, features.transfer_bytes);
}

// Allowing no item of any kind leaves the towers out. Other limits change no peak, since the
// encoder is tried on a full batch whatever they are.
absl::StatusOr<bool> AllowsNoMedia(const PastedSettings& pasted) {
  for (const std::string_view kind : {"image", "video", "audio"}) {
    ASSIGN_OR_RETURN(const std::optional<std::string> limit, pasted.Text("media_limits", kind));
    if (limit != "0") return false;
  }
  return true;
}

}  // namespace

absl::Status ReadVllmFeatures(const PastedSettings& pasted, PlanRequest& request) {
  Features& features = request.features;
  RETURN_IF_ERROR(ReadSharedFeatures(pasted, {.slots = 1, .rank = 16}, features));
  RETURN_IF_ERROR(ReadSpeculation(pasted, features));
  RETURN_IF_ERROR(ReadCompilation(pasted, features));
  RETURN_IF_ERROR(ReadTransfer(pasted, features));
  RETURN_IF_ERROR(ReadSpareExperts(pasted, "balancing", "num_redundant_experts", features));
  RETURN_IF_ERROR(pasted.ReadCount("pages", "", kMaxContextTokens, features.pages));
  RETURN_IF_ERROR(pasted.ReadCount("context_parallel", "", kMaxGpus, features.context_parallel));
  features.whole_prompts = pasted.Has("whole_prompts");
  features.schedules_ahead = !pasted.Has("schedules_in_step");
  ASSIGN_OR_RETURN(const bool no_media, AllowsNoMedia(pasted));
  request.text_only = request.text_only || no_media;
  return absl::OkStatus();
}

}  // namespace blockfit
