// The memory that is neither weights nor cache. It can only be modelled: shapes come from the
// engine's source, and their coefficients from FittedTerms.

#ifndef BLOCKFIT_PLANNER_ENGINE_TORCH_OVERHEADS_H_
#define BLOCKFIT_PLANNER_ENGINE_TORCH_OVERHEADS_H_

#include <algorithm>
#include <array>
#include <cstdint>

#include "planner/budget/line.h"
#include "planner/engine/replica.h"
#include "planner/engine/setup.h"
#include "planner/engine/torch/fitted_terms.h"
#include "planner/engine/torch/rules.h"

namespace blockfit {

// What an engine runs as it starts.
struct Warmup {
  int64_t graph_batch = 0;        // The largest batch that a CUDA graph is captured for.
  int64_t sampled_sequences = 0;  // The most that are sampled at once.
  bool compiles_embedding = false;
  int64_t graph_groups = 1;  // Attention groups whose tokens meet inside a graph.
};

class Overheads {
 public:
  // Keeps a reference to `setup`.
  Overheads(const Setup& setup, const TorchRules& rules, const Warmup& warmup,
            int64_t embedding_bytes);

  // What stays allocated, plus the largest of four moments: inside an MLP, compiling the embedding,
  // encoding images, and sampling. None depends on the context.
  int64_t Activations(const Stage& stage) const;
  int64_t Runtime(const Stage& stage) const;
  int64_t Graphs(const Stage& stage) const;
  // What is taken before the engine starts to count.
  int64_t Context(const Stage& stage) const { return ContextOn(*stage.gpu); }
  int64_t ContextOn(const Gpu& gpu) const;

  // The peak while sampling, which warm-up repeats beside the full cache.
  int64_t Sampling(const Stage& stage) const;
  // The part of the activations that a warm compile cache saves.
  int64_t Compiling(const Stage& stage) const;

  const FittedTerms& terms() const { return terms_; }

 private:
  double WarmPeak(const Stage& stage) const;

  const Setup& setup_;
  const FittedTerms& terms_;
  double resident_ = 0;
  double forward_ = 0;
  double compiling_ = 0;
  double encoding_ = 0;
  double sampling_ = 0;
  double runtime_ = 0;
  double graph_share_ = 0;  // Of a full set of graphs.
  bool experts_ = false;
};

// A term of the budget, and the function that prices it.
struct OverheadTerm {
  BudgetTerm term;
  int64_t (Overheads::*bytes)(const Stage& stage) const;
};

inline constexpr auto kOverheads = std::to_array<OverheadTerm>({
    {{"activations", "Activations", BudgetPart::kActivations, true}, &Overheads::Activations},
    {{"runtime", "Runtime", BudgetPart::kRuntime, true}, &Overheads::Runtime},
    {{"cuda_graphs", "CUDA graphs", BudgetPart::kGraphs, true}, &Overheads::Graphs},
    {{"cuda_context", "CUDA context", BudgetPart::kContext, true}, &Overheads::Context},
});

// A term with the correction that calibration found for it.
constexpr int64_t Corrected(int64_t bytes, int64_t correction) {
  return std::max<int64_t>(bytes + correction, 0);
}

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_ENGINE_TORCH_OVERHEADS_H_
