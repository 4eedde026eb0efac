// vLLM's profile, its defaults, and the settings that only its flags have.

#include "planner/engine/vllm/vllm.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "planner/engine/torch/precision.h"
#include "planner/engine/torch/sharding.h"
#include "planner/engine/vllm/parts.h"
#include "quant/base/errors.h"
#include "quant/base/json.h"
#include "quant/base/status_macros.h"

namespace blockfit {
namespace {

// Allowing no item of any kind is how older versions leave the towers out.
absl::Status ApplyMediaLimits(const PastedSetting& pasted, PlanRequest& request) {
  const absl::StatusOr<JsonDocument> limits = JsonDocument::Parse(pasted.values.front(), "");
  for (const std::string_view kind : {"image", "video", "audio"}) {
    if (!limits.ok() || limits->root()[kind].Int().value_or(1) != 0) {
      return Error(absl::StatusCode::kUnimplemented,
                   "{}: only a limit of 0 on image, video and audio is modelled; plan without it",
                   pasted.flag);
    }
  }
  request.text_only = true;
  return absl::OkStatus();
}

class Vllm final : public ServingEngine {
 public:
  Vllm()
      : ServingEngine(
            {.title = "vLLM",
             .reads_logs = true,
             .version_line = "Initializing a V1 LLM engine (vX.Y.Z)",
             .spares_last_stage = true,  // It has the sampler.
             // Otherwise Ray orders the ranks by node id, and a stage may get another's GPU.
             .rank_order_variable = "VLLM_RAY_BUNDLE_INDICES"},
            EngineData("vllm_flags")) {}

  std::span<const EngineProfile> profiles() const override { return profiles_.common; }

  absl::Status Resolve(Setup& setup) const override {
    const VllmRules& rules = profiles_.RulesOf(setup.profile);
    RETURN_IF_ERROR(ResolvePrecision(rules, setup));
    const PlanRequest& request = *setup.request;
    PlanSettings& settings = setup.settings;
    const BatchDefaults& defaults = rules.BatchesFor(setup.stage_gpu(0));
    settings.eager = request.eager;
    settings.utilization = request.utilization.value_or(rules.utilization);
    settings.max_batched_tokens = request.max_batched_tokens.value_or(
        std::max(defaults.tokens, request.max_seqs.value_or(0)));
    settings.max_seqs =
        request.max_seqs.value_or(std::min(defaults.sequences, settings.max_batched_tokens));
    if (settings.max_seqs > settings.max_batched_tokens) {
      return BadInput("vLLM refuses more sequences ({}) than batched tokens ({})",
                      settings.max_seqs, settings.max_batched_tokens);
    }
    if (const int64_t tokens = request.page_tokens.value_or(kVllmPageTokens);
        tokens % kVllmPageTokens != 0) {
      return BadInput("vLLM's usual attention kernels need pages in multiples of {} tokens, not {}",
                      kVllmPageTokens, tokens);
    }
    return absl::OkStatus();
  }

  std::vector<int64_t> TensorParallelSizes(const Setup& setup) const override {
    return ShardableSizes(setup, profiles_.RulesOf(setup.profile));
  }

  absl::StatusOr<std::unique_ptr<Replica>> CreateReplica(const Setup& setup) const override {
    return CreateVllmReplica(setup, profiles_.RulesOf(setup.profile));
  }

  // Data-parallel ranks are counted beside the TP, and share the experts if there are any.
  absl::Status ApplySettings(const PastedSettings& pasted, const Model& model,
                             PlanRequest& request) const override {
    if (const auto limits = pasted.find("media_limits"); limits != pasted.end()) {
      RETURN_IF_ERROR(ApplyMediaLimits(limits->second, request));
    }
    ASSIGN_OR_RETURN(const int64_t groups, PastedRanks(pasted, "data_parallel"));
    if (groups == 1) return absl::OkStatus();
    ASSIGN_OR_RETURN(const Inventory* const inventory, model.inventory());
    RETURN_IF_ERROR(Replicate(groups, request));
    if (HasExperts(*inventory)) {
      request.tp = groups * request.tp.value_or(1);
      request.dp_attention = groups;
    }
    return absl::OkStatus();
  }

  absl::StatusOr<StartupLog> ReadLog(std::string_view text,
                                     std::string_view file_name) const override {
    return ReadVllmLog(text, file_name);
  }

 private:
  Profiles<VllmRules> profiles_{EngineData("vllm")};
};

}  // namespace

void VllmRules::Read(ProfileEntry& entry) {
  TorchRules::Read(entry);
  entry.Read("utilization", utilization);
  entry.Read("sizes_after_warmup", sizes_after_warmup);
  entry.Read("charges_graphs", charges_graphs);
  entry.Read("group_ratio", group_ratio);
  entry.Read("logs_request_tokens", logs_request_tokens);
  entry.Read("overlaps_batches", overlaps_batches);
  entry.Read("cached_mamba2_states", cached_mamba2_states);
  entry.Read("caches_every_mamba_page", caches_every_mamba_page);
  entry.Read("needs_state_per_sequence", needs_state_per_sequence);
}

const ServingEngine& VllmEngine() {
  static const absl::NoDestructor<Vllm> kEngine;
  return *kEngine;
}

}  // namespace blockfit
