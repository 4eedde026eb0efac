// The few numbers that no source code gives. tools/workshop/fit finds them from published vLLM
// start-ups and writes configs/engines/overheads.json.

#ifndef BLOCKFIT_PLANNER_ENGINE_TORCH_FITTED_TERMS_H_
#define BLOCKFIT_PLANNER_ENGINE_TORCH_FITTED_TERMS_H_

#include <array>
#include <string_view>

namespace blockfit {

struct FittedTerms {
  // The sampler's bytes for each sequence and vocabulary entry, with 16-bit logits.
  double sorting_sampler_bytes = 0;
  double sampler_bytes = 0;
  double v2_sampler_bytes = 0;
  // Copies of a batch's hidden states that are alive outside the blocks, and beside an MLP.
  double output_copies = 0;
  double forward_copies = 0;
  // Of the expert workspaces that Triton's kernels would take. Others, and FP8, need less.
  double workspace_share = 0;
  // cuBLAS workspaces and input buffers.
  double activation_mib = 0;
  // Copies of a vision encoder's hidden states beside its MLP, and its fixed buffers.
  double tower_copies = 0;
  double tower_mib = 0;
  // Memory outside PyTorch: kernel images and library handles.
  double runtime_mib = 0;
  double v2_runtime_mib = 0;
  // More of it from compute capability 9.0, and there for the buffers of a fused all-reduce.
  double hopper_runtime_mib = 0;
  double collective_mib = 0;
  // What RCCL takes on AMD before the engine starts to count.
  double rccl_mib = 0;
  // A full set of CUDA graphs: fixed, for each block, and for expert routing.
  double graph_mib = 0;
  double graph_block_mib = 0;
  double graph_experts_mib = 0;
  // Its factor for vLLM's second model runner, and for SGLang.
  double v2_graph_scale = 0;
  double sglang_graph_scale = 0;

  // The band, as shares of the modelled overheads and of the weights.
  double overhead_band = 0;
  double weight_band = 0;

  static const FittedTerms& BuiltIn();
};

struct FittedTerm {
  std::string_view name;
  double FittedTerms::* value;
};

// The terms that move a prediction.
inline constexpr auto kOverheadTerms = std::to_array<FittedTerm>({
    {"sorting_sampler_bytes", &FittedTerms::sorting_sampler_bytes},
    {"sampler_bytes", &FittedTerms::sampler_bytes},
    {"v2_sampler_bytes", &FittedTerms::v2_sampler_bytes},
    {"output_copies", &FittedTerms::output_copies},
    {"forward_copies", &FittedTerms::forward_copies},
    {"workspace_share", &FittedTerms::workspace_share},
    {"activation_mib", &FittedTerms::activation_mib},
    {"tower_copies", &FittedTerms::tower_copies},
    {"tower_mib", &FittedTerms::tower_mib},
    {"runtime_mib", &FittedTerms::runtime_mib},
    {"v2_runtime_mib", &FittedTerms::v2_runtime_mib},
    {"hopper_runtime_mib", &FittedTerms::hopper_runtime_mib},
    {"collective_mib", &FittedTerms::collective_mib},
    {"rccl_mib", &FittedTerms::rccl_mib},
    {"graph_mib", &FittedTerms::graph_mib},
    {"graph_block_mib", &FittedTerms::graph_block_mib},
    {"graph_experts_mib", &FittedTerms::graph_experts_mib},
    {"v2_graph_scale", &FittedTerms::v2_graph_scale},
    {"sglang_graph_scale", &FittedTerms::sglang_graph_scale},
});

inline constexpr auto kBandTerms = std::to_array<FittedTerm>({
    {"overhead_band", &FittedTerms::overhead_band},
    {"weight_band", &FittedTerms::weight_band},
});

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_ENGINE_TORCH_FITTED_TERMS_H_
