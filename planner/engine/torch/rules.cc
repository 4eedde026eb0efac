#include "planner/engine/torch/rules.h"

#include <algorithm>
#include <cstdint>

#include "quant/base/units.h"

namespace blockfit {

void BatchDefaults::Read(ProfileEntry& entry) {
  entry.Read("from_gib", from_gib);
  entry.Read("tokens", tokens);
  entry.Read("sequences", sequences);
  entry.Read("graph", graph);
  entry.Read("graph_from_tp4", graph_from_tp4);
}

void TorchRules::Read(ProfileEntry& entry) {
  entry.Read("runner", runner);
  entry.Read("batches", batches);
  entry.Read("smallest_batch_on", smallest_batch_on);
  entry.Read("prefill_graphs", prefill_graphs);
  entry.Read("hybrid_prefix_caching", hybrid_prefix_caching);
  entry.Read("cached_states", cached_states);
  entry.Read("float32_state", float32_state);
  entry.Read("nvfp4_cache_on", nvfp4_cache_on);
  entry.Read("formats", formats);
  entry.Read("amd_formats", amd_formats);
  entry.Read("refuses_act_order", refuses_act_order);
  entry.Read("expanded_latents", expanded_latents);
  entry.Read("needs_quant_method", needs_quant_method);
  entry.Read("regroups_experts", regroups_experts);
  entry.Read("block_fp8_from", block_fp8_from);
  entry.Read("keeps_mxfp4_scales", keeps_mxfp4_scales);
  entry.Read("absorbs_latents", absorbs_latents);
  entry.Append("generic_types", generic_types);
  entry.Read("refines_expert_blocks", refines_expert_blocks);
  entry.Read("widens_zero_points", widens_zero_points);
  entry.Read("towers_on_first_stage", towers_on_first_stage);
  entry.Read("sequence_parallel_experts", sequence_parallel_experts);
  entry.Read("float32_routers", float32_routers);
  entry.Read("short_rotary_tables", short_rotary_tables);
  entry.Read("keeps_expert_workspace", keeps_expert_workspace);
  entry.Read("plain_caches", plain_caches);
  entry.Read("hopper_expert_tile", hopper_expert_tile);
  entry.Read("blackwell_expert_tile", blackwell_expert_tile);
  entry.Read("split_shared_experts", split_shared_experts);
  entry.Read("generic_whole_mlps", generic_whole_mlps);
  entry.Read("float32_rotary", float32_rotary);
  entry.Read("splits_mlps_across_groups", splits_mlps_across_groups);
  entry.Read("fp8_method", fp8_method);
  entry.Read("fp8_cache", fp8_cache);
  entry.Read("eager_flags", eager_flags);
  entry.Read("text_only_flags", text_only_flags);
  entry.Read("across_nodes", across_nodes);
  entry.Read("float16_refused", float16_refused);
  entry.Read("tables_on_every_stage", tables_on_every_stage);
}

const BatchDefaults& TorchRules::BatchesFor(const Gpu& gpu) const {
  if (std::ranges::count(smallest_batch_on, gpu.compute_capability) > 0) return batches.front();
  const auto from_bytes = [](const BatchDefaults& row) {
    return static_cast<int64_t>(row.from_gib * kGiB);
  };
  return *(std::ranges::upper_bound(batches, gpu.memory_bytes, {}, from_bytes) - 1);
}

}  // namespace blockfit
