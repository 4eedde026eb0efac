// What the files of this folder offer each other.

#ifndef BLOCKFIT_PLANNER_ENGINE_SGLANG_PARTS_H_
#define BLOCKFIT_PLANNER_ENGINE_SGLANG_PARTS_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "planner/budget/launch_command.h"
#include "planner/engine/paging.h"
#include "planner/engine/replica.h"
#include "planner/engine/setup.h"
#include "planner/engine/startup_log.h"
#include "planner/engine/torch/rules.h"

namespace blockfit {

// The keys of configs/engines/sglang.json that only SGLang has.
struct SglangRules : TorchRules {
  // The traits of the families whose tokens it frees outside the window; "*" is all of them.
  std::vector<std::string> sliding_pool_families;
  // The model types whose towers it loads but does not run, unless it is told to.
  std::vector<std::string> idle_tower_types;
  // If there are any, the default static fraction at TP 1, 2, 4 and so on, whatever the GPU.
  std::vector<double> fractions_by_tp;
  bool attention_dp_flag = false;  // It has --attn-dp-size.

  void ReadProfile(ProfileEntry& entry);
};

// AITER, its attention on AMD, keeps a workspace for longer contexts outside the static fraction.
inline constexpr int64_t kAiterContext = 8192;
inline constexpr double kAiterScale = 0.85;

// The largest batch that a CUDA graph is captured for.
int64_t SglangGraphBatch(const Setup& setup, const SglangRules& rules);
// What it multiplies the fraction by, whether that was given or not.
double FractionScale(const Setup& setup, int64_t context);
// The default, which follows from the GPU, the batch limits and the parallelism.
double StaticFraction(const Setup& setup, const SglangRules& rules);

absl::StatusOr<std::unique_ptr<Paging>> CreateSglangPaging(const Setup& setup,
                                                           const SglangRules& rules);
absl::StatusOr<std::unique_ptr<Replica>> CreateSglangReplica(const Setup& setup,
                                                             const SglangRules& rules);
// Takes a log as people paste it. Of several starts, the last that sized its cache counts.
absl::StatusOr<StartupLog> ReadSglangLog(std::string_view text, std::string_view file_name);

// It spells out each default that the plan rests on.
LaunchCommand SglangCommand(const Setup& setup, const SglangRules& rules);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_ENGINE_SGLANG_PARTS_H_
