// The memory that is neither weights nor cache. It can only be modelled: shapes come from the
// engine's source, and their coefficients from FittedTerms.

#ifndef BLOCKFIT_PLANNER_PLAN_OVERHEADS_H_
#define BLOCKFIT_PLANNER_PLAN_OVERHEADS_H_

#include <cstdint>

#include "planner/hardware/gpu.h"
#include "planner/plan/fitted_terms.h"
#include "planner/plan/setup.h"

namespace blockfit {

struct StageOverheads {
  int64_t activation = 0;  // The peak of the engine's trial run.
  int64_t sampling = 0;    // The peak while sampling, which warm-up repeats beside the full cache.
  int64_t compiling = 0;   // The part of `activation` that a warm compile cache saves.
  int64_t runtime = 0;
  int64_t graphs = 0;
  int64_t context = 0;
};

// The activation peak is what stays allocated, plus the largest of four moments: inside an MLP,
// compiling the embedding, encoding images, and sampling. None depends on the context.
class Overheads {
 public:
  // Keeps a reference to `terms`.
  Overheads(const Setup& setup, const FittedTerms& terms, int64_t embedding_bytes);

  StageOverheads OfStage(int64_t blocks, bool first, bool last, const Gpu& gpu) const;
  // What is taken before the engine starts to count.
  int64_t ContextBytes(const Gpu& gpu) const;

 private:
  const FittedTerms* terms_;
  double resident_ = 0;
  double forward_ = 0;
  double compiling_ = 0;
  double encoding_ = 0;
  double sampling_ = 0;
  double runtime_ = 0;
  double graph_share_ = 0;  // Of a full set of graphs.
  bool experts_ = false;
  bool tensor_parallel_ = false;
  bool distributed_ = false;
};

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_PLAN_OVERHEADS_H_
