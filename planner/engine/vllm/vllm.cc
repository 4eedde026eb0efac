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
#include "planner/engine/torch/measured_runs.h"
#include "planner/engine/torch/precision.h"
#include "planner/engine/torch/sharding.h"
#include "planner/engine/vllm/parts.h"
#include "quant/base/errors.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"
#include "quant/base/units.h"

namespace blockfit {
namespace {

// Context parallelism spreads a request over ranks that would otherwise hold copies of its cache.
absl::Status CheckContextParallel(const Setup& setup) {
  const int64_t ranks = setup.features().context_parallel;
  const auto too_few_copies = [&](const AttentionGeometry& layer) {
    return layer.window > 0 || setup.attention_tp() % (ranks * layer.kv_heads) != 0;
  };
  if (ranks == 1 || !AnyAttention(setup, too_few_copies)) return absl::OkStatus();
  return BadInput(
      "decode context parallelism of {} needs that many ranks for each KV head, and no sliding "
      "window",
      ranks);
}

// vLLM takes about 2.5 GiB more where FlashInfer serves a hybrid's attention across ranks. The logs
// of one source show it, and do not say why.
void AllowForFlashInfer(const Inventory& inventory, PlanRequest& request) {
  const auto recurrent = [](const BlockInventory& block) { return block.recurrent.has_value(); };
  if (request.features.attention_backend == "flashinfer" && request.tp > 1 &&
      std::ranges::any_of(inventory.distinct_blocks, recurrent)) {
    request.features.allowances.push_back({"--attention-backend",
                                           "runs a hybrid model across ranks with FlashInfer",
                                           2304 * kMiB, 256 * kMiB});
  }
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
             .rank_order_variable = "VLLM_RAY_BUNDLE_INDICES",
             .mixes_prefill = true,
             .split_flag = "--kv-transfer-config",
             .prefill_role = R"({"kv_connector":"NixlConnector","kv_role":"kv_producer"})",
             .decode_role = R"({"kv_connector":"NixlConnector","kv_role":"kv_consumer"})"},
            EngineData("vllm_flags")) {
    NoteMeasuredGpus(title(), profiles_.common);
  }

  std::span<const EngineProfile> profiles() const override { return profiles_.common; }

  absl::Status Resolve(Setup& setup) const override {
    const VllmRules& rules = profiles_.RulesOf(setup.profile);
    RETURN_IF_ERROR(ResolvePrecision(rules, setup));
    const PlanRequest& request = *setup.request;
    PlanSettings& settings = setup.settings;
    const BatchDefaults& defaults = rules.BatchesFor(setup.stage_gpu(0));
    settings.eager = request.eager;
    settings.utilization = request.utilization.value_or(rules.utilization);
    const int64_t least_batch =
        setup.features().whole_prompts || setup.inventory->encoder_only ? settings.context : 0;
    settings.max_batched_tokens = request.max_batched_tokens.value_or(
        std::max({defaults.tokens, request.max_seqs.value_or(0), least_batch}));
    if (settings.max_batched_tokens < least_batch) {
      return BadInput("without chunked prefill, vLLM refuses a batch shorter than the context");
    }
    settings.max_seqs =
        request.max_seqs.value_or(std::min(defaults.sequences, settings.max_batched_tokens));
    if (settings.max_seqs > settings.max_batched_tokens) {
      return BadInput("vLLM refuses more sequences ({}) than batched tokens ({})",
                      settings.max_seqs, settings.max_batched_tokens);
    }
    if (const int64_t tokens = request.page_tokens.value_or(kVllmPageTokens);
        tokens % kVllmPageTokens != 0 && setup.stage_gpu(0).vendor == GpuVendor::kNvidia) {
      return BadInput("vLLM's usual attention kernels need pages in multiples of {} tokens, not {}",
                      kVllmPageTokens, tokens);
    }
    // An encoder with rotary positions is a decoder's class, which has stages.
    if (setup.inventory->encoder_only && setup.inventory->rotary_tables.empty() && settings.pp > 1)
      return BadInput("vLLM does not cut an encoder into stages");
    return CheckContextParallel(setup);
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
    ASSIGN_OR_RETURN(const Inventory* const inventory, model.inventory());
    RETURN_IF_ERROR(ReadVllmFeatures(pasted, request));
    AllowForFlashInfer(*inventory, request);
    int64_t groups = 1;
    RETURN_IF_ERROR(pasted.ReadCount("data_parallel", "", kMaxGpus, groups));
    if (groups == 1) return absl::OkStatus();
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

void VllmRules::ReadProfile(ProfileEntry& entry) {
  TorchRules::Read(entry);
  entry.Read("caches_pure_state", caches_pure_state);
  entry.Read("page_tokens", page_tokens);
  entry.Read("early_v2_types", early_v2_types);
  entry.Read("graph_batches", graph_batches);
  entry.Read("more_graphs_on_blackwell", more_graphs_on_blackwell);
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
