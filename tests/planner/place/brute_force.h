#ifndef BLOCKFIT_TESTS_PLANNER_PLACE_BRUTE_FORCE_H_
#define BLOCKFIT_TESTS_PLANNER_PLACE_BRUTE_FORCE_H_

#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace blockfit {

// Every way to write `blocks` as a sum of `stages` positive numbers, in order.
inline std::vector<std::vector<int64_t>> AllSplits(int64_t blocks, size_t stages) {
  std::vector<std::vector<int64_t>> splits;
  for (uint32_t cuts = 0; cuts < 1U << (blocks - 1); ++cuts) {
    if (std::cmp_not_equal(std::popcount(cuts) + 1, stages)) continue;
    std::vector<int64_t>& split = splits.emplace_back(1, 1);
    for (int64_t gap = 0; gap + 1 < blocks; ++gap) {
      if ((cuts >> gap & 1U) != 0) split.push_back(0);
      ++split.back();
    }
  }
  return splits;
}

}  // namespace blockfit

#endif  // BLOCKFIT_TESTS_PLANNER_PLACE_BRUTE_FORCE_H_
