#include "quant/cpu/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <system_error>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "quant/base/rounding.h"
#include "quant/cpu/options.h"

namespace blockfit {

int AvailableThreads() {
  cpu_set_t cpus;
  return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : CPU_SETSIZE;
}

void ParallelFor(int64_t count, int64_t step, int threads,
                 absl::FunctionRef<void(int64_t, int64_t)> work) {
  std::atomic<int64_t> next = 0;
  const auto run = [&] {
    for (int64_t first = next.fetch_add(step); first < count; first = next.fetch_add(step)) {
      work(first, std::min(first + step, count));
    }
  };

  int64_t useful = std::min<int64_t>(threads, CeilDiv(count, step));
  if (useful > 1) useful = std::min<int64_t>(useful, AvailableThreads());
  std::vector<std::jthread> helpers;
  for (int64_t i = 1; i < useful; ++i) {
    try {
      helpers.emplace_back(run);
    } catch (const std::system_error&) {
      break;  // At a limit on threads, those that did start share the work.
    }
  }
  run();
}

}  // namespace blockfit
