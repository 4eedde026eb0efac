// What one range of an engine's versions does with memory. The values are data, in configs/engines,
// where each profile lists only what changed since the one before.

#ifndef BLOCKFIT_PLANNER_PLAN_PROFILE_H_
#define BLOCKFIT_PLANNER_PLAN_PROFILE_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "planner/plan/request.h"

namespace blockfit {

// How an engine arrives at the size of its cache pool.
enum class PoolSizing : uint8_t {
  kProfiled,        // A share of the GPU, less what a trial run used.
  kAfterWarmup,     // What is free after warm-up, less a margin.
  kStaticFraction,  // A share of the free memory, less the weights only.
  kPetals,          // A fixed number of tokens a block.
};

// Which of the fitted terms describe the engine's model runner.
enum class Runner : uint8_t { kSortingSampler, kV1, kV2 };

// The defaults for GPUs of at least `from_bytes`.
struct BatchDefaults {
  int64_t from_bytes = 0;
  int64_t tokens = 0;
  int64_t sequences = 0;
  // SGLang's largest captured batch, below TP 4 and from there.
  int64_t graph = 0;
  int64_t graph_from_tp4 = 0;
};

struct EngineProfile {
  // The versions whose source was read. `through` includes its later patches if it names none.
  EngineVersion from;
  EngineVersion through;
  bool through_any_patch = false;
  // The compute capabilities on which start-ups were measured; none if only read from source.
  std::vector<int> measured_on;

  PoolSizing sizing = PoolSizing::kProfiled;
  Runner runner = Runner::kV1;
  double utilization = 0;  // The default; SGLang computes its own.
  std::vector<BatchDefaults> batches;
  std::vector<int> smallest_batch_on;  // Compute capabilities that keep the first defaults.
  bool charges_graphs = false;         // The pool shrinks by an estimate of the CUDA graphs.
  bool prefill_graphs = false;         // SGLang captures prefill too.

  // Cache groups take the size of the largest kind if it is below this many times the smallest.
  double group_ratio = 1;
  // "GPU KV cache size" is concurrency x context, not the pages of one group.
  bool logs_request_tokens = false;
  // A batch is scheduled ahead, so windows hold one for each pipeline stage, and one more.
  bool overlaps_batches = false;
  bool hybrid_prefix_caching = false;     // On by default for models with recurrent layers.
  int64_t cached_states = 1;              // A request's recurrent states, with prefix caching.
  int64_t cached_mamba2_states = 1;       // The same for Mamba2, where that is more.
  bool caches_every_mamba_page = false;   // Prefix caching keeps a Mamba state for each page.
  bool needs_state_per_sequence = false;  // Refuses more sequences than the pool has pages.

  int least_capability = 0;  // That its published builds run on.
  // Quantization methods, each with the least compute capability that runs it.
  std::vector<std::pair<std::string, int>> formats;
  std::vector<std::string> amd_formats;
  // Below this compute capability, Marlin runs block-scaled FP8, with a scale for each row.
  int block_fp8_from = 0;
  // On Hopper, MXFP4 experts' scales stay as stored, beside the copy that the kernel reads.
  bool keeps_mxfp4_scales = false;

  // Spellings on the command line. No `text_only_flags`: the towers are always loaded.
  std::string fp8_method;
  std::vector<std::string> eager_flags;
  std::vector<std::string> text_only_flags;
  bool attention_dp_flag = false;  // SGLang's --attn-dp-size.

  // Model types that the engine treats specially; "*" is all of them.
  std::vector<std::string> families;  // Petals serves no others.
  std::vector<std::string> float16_refused;
  std::vector<std::string> tables_on_every_stage;  // Each stage builds the embedding and the head.
  std::vector<std::string> sliding_pool_families;  // SGLang frees tokens outside the window.

  bool Covers(const EngineVersion& version) const;
  // "0.21 to 0.25".
  std::string Versions() const;
};

// Oldest first.
std::span<const EngineProfile> EngineProfiles(EngineKind kind);

// The last profile that begins at or before the engine's version; else the oldest.
const EngineProfile& NearestProfile(const Engine& engine);

// "vLLM", as its authors write it.
std::string_view EngineTitle(EngineKind kind);

// Whether one of a profile's lists holds `name`.
bool Lists(std::span<const std::string> list, std::string_view name);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_PLAN_PROFILE_H_
