// vLLM and SGLang hold a model in PyTorch in much the same way, which this folder describes. These
// are the profile keys that it reads.

#ifndef BLOCKFIT_PLANNER_ENGINE_TORCH_RULES_H_
#define BLOCKFIT_PLANNER_ENGINE_TORCH_RULES_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "planner/engine/profile.h"
#include "planner/hardware/gpu.h"

namespace blockfit {

// The defaults for GPUs of at least `from_gib`.
struct BatchDefaults {
  double from_gib = 0;
  int64_t tokens = 0;
  int64_t sequences = 0;
  // The largest batch that a CUDA graph is captured for, below TP 4 and from there.
  int64_t graph = 0;
  int64_t graph_from_tp4 = 0;

  void Read(ProfileEntry& entry);
};

struct TorchRules {
  // The model runner, which picks fitted terms: vLLM's "sorting_sampler", "v1" and "v2", or
  // "sglang".
  std::string runner;
  std::vector<BatchDefaults> batches;
  std::vector<int> smallest_batch_on;  // Compute capabilities that keep the first defaults.
  bool prefill_graphs = false;         // Prefill is captured in CUDA graphs too.

  bool hybrid_prefix_caching = false;  // On by default for models with recurrent layers.
  int64_t cached_states = 1;           // A request's recurrent states, with prefix caching.
  bool float32_state = false;          // Recurrent state is float32 unless the config says not.
  // The major compute capabilities on which it keeps a cache in NVFP4.
  std::vector<int> nvfp4_cache_on;

  // Quantization methods, each with the least compute capability that runs it.
  std::vector<std::pair<std::string, int>> formats;
  std::vector<std::string> amd_formats;
  // It goes by config.json's own scheme, where there is one: without `quant_method` that is no
  // scheme, and a file beside it cannot name the cache's dtype.
  bool needs_quant_method = false;
  bool refuses_act_order = false;
  // Where a rank's slice of an expert cuts them, it halves groups of integers, and blocks of FP8.
  bool regroups_experts = false;
  bool refines_expert_blocks = false;
  // Below this compute capability, Marlin runs block-scaled FP8, with a scale for each row.
  int block_fp8_from = 0;
  // On Hopper, MXFP4 experts' scales stay as stored, beside the copy that the kernel reads.
  bool keeps_mxfp4_scales = false;

  bool absorbs_latents = false;         // Its log counts the copy that latent attention makes.
  bool keeps_expert_workspace = false;  // Between steps, and so beside the sampler's peak.
  // On Hopper, Machete keeps a dense matrix's zero points as wide as its scales.
  bool widens_zero_points = false;
  // What the width of an unquantized expert is padded to, on Hopper and on data-centre Blackwell.
  int64_t hopper_expert_tile = 1;
  int64_t blackwell_expert_tile = 1;
  bool towers_on_first_stage = false;
  // Where ranks take turns by token before the experts, each holds the shared experts whole.
  bool sequence_parallel_experts = false;
  // The model types that it runs with transformers' own classes, which keep no rotary table
  // and build each table on one stage only.
  std::vector<std::string> generic_types;
  // With data-parallel attention, dense MLPs and the head are still split over all ranks.
  bool splits_mlps_across_groups = false;

  // Spellings on the command line.
  std::string fp8_method;
  std::string fp8_cache;  // Empty: blockfit's own names serve.
  std::vector<std::string> eager_flags;
  std::vector<std::string> text_only_flags;
  std::string across_nodes;  // A sentence on how to start a replica that spans nodes.

  // The traits of the families that it treats specially; see planner/inventory/traits.h.
  std::vector<std::string> float16_refused;
  std::vector<std::string> float32_routers;
  std::vector<std::string> float32_rotary;
  std::vector<std::string> split_shared_experts;  // Even with `sequence_parallel_experts`.
  std::vector<std::string> generic_whole_mlps;    // If they are among `generic_types`.
  std::vector<std::string> expanded_latents;      // It caches every head's keys and values.
  std::vector<std::string> plain_caches;          // It ignores the cache's dtype.
  std::vector<std::string> short_rotary_tables;
  std::vector<std::string> tables_on_every_stage;  // Each stage builds the embedding and the head.

  void Read(ProfileEntry& entry);
  const BatchDefaults& BatchesFor(const Gpu& gpu) const;
};

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_ENGINE_TORCH_RULES_H_
