// Splits a loop among threads.

#ifndef BLOCKFIT_QUANT_CPU_PARALLEL_H_
#define BLOCKFIT_QUANT_CPU_PARALLEL_H_

#include <cstdint>

#include "absl/functional/function_ref.h"

namespace blockfit {

// Calls `work(first, end)` on ranges of `step` items that cover [0, count), the
// last one short. Threads take the next range as they finish one, so a busy core
// delays nobody. They start with the call and end with it: the library keeps no
// pool, and stays safe to fork.
void ParallelFor(int64_t count, int64_t step, int threads,
                 absl::FunctionRef<void(int64_t, int64_t)> work);

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_CPU_PARALLEL_H_
