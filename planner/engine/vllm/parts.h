// What the files of this folder offer each other.

#ifndef BLOCKFIT_PLANNER_ENGINE_VLLM_PARTS_H_
#define BLOCKFIT_PLANNER_ENGINE_VLLM_PARTS_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "planner/budget/launch_command.h"
#include "planner/engine/paging.h"
#include "planner/engine/pasted.h"
#include "planner/engine/replica.h"
#include "planner/engine/setup.h"
#include "planner/engine/startup_log.h"
#include "planner/engine/torch/rules.h"

namespace blockfit {

// The keys of configs/engines/vllm.json that only vLLM has.
struct VllmRules : TorchRules {
  double utilization = 0;  // The default.
  // The pool is what is free after warm-up, less a margin, and not a share less a trial run's peak.
  bool sizes_after_warmup = false;
  bool charges_graphs = false;  // The pool shrinks by an estimate of the CUDA graphs.

  // Cache groups take the size of the largest kind if it is below this many times the smallest.
  double group_ratio = 1;
  // "GPU KV cache size" is concurrency x context, not the pages of one group.
  bool logs_request_tokens = false;
  // A batch is scheduled ahead, so windows hold one for each pipeline stage, and one more.
  bool overlaps_batches = false;
  int64_t cached_mamba2_states = 1;       // In place of `cached_states`, where it is more.
  bool caches_every_mamba_page = false;   // Prefix caching keeps a Mamba state for each page.
  bool needs_state_per_sequence = false;  // Refuses more sequences than the pool has pages.

  bool caches_pure_state = false;  // Prefix caching is the default even without attention.
  int64_t page_tokens = 0;         // The default.
  // The model types that already get the second runner, which charges no graphs in this version.
  std::vector<std::string> early_v2_types;
  // The model types that capture graphs up to some batch, whatever the sequence limit.
  std::vector<std::pair<std::string, int>> graph_batches;
  bool more_graphs_on_blackwell = false;  // Data-centre cards capture up to twice the batch.

  void ReadProfile(ProfileEntry& entry);
};

// The usual attention kernels need pages in multiples of this.
inline constexpr int64_t kVllmPageTokens = 16;

absl::StatusOr<std::unique_ptr<Paging>> CreateVllmPaging(const Setup& setup,
                                                         const VllmRules& rules);
std::unique_ptr<Paging> CreateCompressedPaging(CacheKinds kinds, const Setup& setup,
                                               int64_t tokens_in_flight);

absl::StatusOr<std::unique_ptr<Replica>> CreateVllmReplica(const Setup& setup,
                                                           const VllmRules& rules);
// It spells out each default that the plan rests on.
LaunchCommand VllmCommand(const Setup& setup, const VllmRules& rules);

// Reads speculation, adapters and the other features that pasted flags switch on.
absl::Status ReadVllmFeatures(const PastedSettings& pasted, PlanRequest& request);

// Takes a log as people paste it: any text may stand before each line, colour codes anywhere, and
// workers' lines in any order. Of several starts, the last that sized its cache counts. If none
// did, the error quotes the lines that are needed.
absl::StatusOr<StartupLog> ReadVllmLog(std::string_view text, std::string_view file_name);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_ENGINE_VLLM_PARTS_H_
