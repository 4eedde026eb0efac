// What no data sheet gives. tools/workshop/fit_speed finds these from published benchmarks and
// writes configs/speed/constants.json.

#ifndef BLOCKFIT_PLANNER_SPEED_CONSTANTS_H_
#define BLOCKFIT_PLANNER_SPEED_CONSTANTS_H_

#include <array>
#include <string_view>

namespace blockfit {

struct SpeedConstants {
  // The shares of a card's peak rates that large kernels reach.
  double bandwidth_share = 0;
  double compute_share = 0;
  // Further shares of that: for products in 8 or 4 bits, and for the small ones of routed experts.
  double narrow_share = 0;
  double expert_share = 0;
  // Of the peak, in attention's products and over PCIe.
  double attention_share = 0;
  double pcie_share = 0;
  // Of a pipeline's other stages, the share that is busy with other batches.
  double pipeline_overlap = 0;

  // A block's small kernels, and what routing and latent attention add to them.
  double block_us = 0;
  double expert_block_us = 0;
  double latent_block_us = 0;
  double request_us = 0;  // Sampling and bookkeeping, for each request in each step.
  // An all-reduce's latency, for each doubling of its ranks.
  double fabric_round_us = 0;
  double pcie_round_us = 0;
  // The host's time to launch a block outside a CUDA graph, as in any step that has a prompt.
  double launch_us = 0;
  double amd_overhead = 0;  // ROCm's factor on the times of a block.
  double front_end_ms = 0;  // HTTP, the chat template and tokenizing.

  // At the band's ends, steps and the waits before a first token are these factors away.
  double step_band = 0;
  double wait_band = 0;

  static const SpeedConstants& BuiltIn();
};

struct SpeedConstant {
  std::string_view name;
  double SpeedConstants::* value;
};

// Those that move a prediction.
inline constexpr auto kSpeedConstants = std::to_array<SpeedConstant>({
    {"bandwidth_share", &SpeedConstants::bandwidth_share},
    {"compute_share", &SpeedConstants::compute_share},
    {"narrow_share", &SpeedConstants::narrow_share},
    {"expert_share", &SpeedConstants::expert_share},
    {"attention_share", &SpeedConstants::attention_share},
    {"pcie_share", &SpeedConstants::pcie_share},
    {"pipeline_overlap", &SpeedConstants::pipeline_overlap},
    {"block_us", &SpeedConstants::block_us},
    {"expert_block_us", &SpeedConstants::expert_block_us},
    {"latent_block_us", &SpeedConstants::latent_block_us},
    {"request_us", &SpeedConstants::request_us},
    {"fabric_round_us", &SpeedConstants::fabric_round_us},
    {"pcie_round_us", &SpeedConstants::pcie_round_us},
    {"launch_us", &SpeedConstants::launch_us},
    {"amd_overhead", &SpeedConstants::amd_overhead},
    {"front_end_ms", &SpeedConstants::front_end_ms},
});

inline constexpr auto kSpeedBands = std::to_array<SpeedConstant>({
    {"step_band", &SpeedConstants::step_band},
    {"wait_band", &SpeedConstants::wait_band},
});

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_SPEED_CONSTANTS_H_
