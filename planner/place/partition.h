// Splits a row of blocks into contiguous stages so that the worst stage is as
// good as it can be. This file knows nothing of memory: a score stands for it.

#ifndef BLOCKFIT_PLANNER_PLACE_PARTITION_H_
#define BLOCKFIT_PLANNER_PLACE_PARTITION_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"

namespace blockfit {

// How well `card` holds blocks [first_block, end_block); higher is better. A
// stage must never score higher for taking one more block.
using StageScore = absl::FunctionRef<double(int64_t first_block, int64_t end_block, size_t card)>;

// If the work is cancelled, this is some valid partition, and not the best.
struct Partition {
  struct Stage {
    size_t card = 0;
    int64_t blocks = 0;  // At least 1.
  };
  std::vector<Stage> stages;
  double score = 0;  // Of the worst stage.
};

// One of the two functions below, with all but the score chosen.
using Partitioner = absl::FunctionRef<Partition(StageScore)>;

// The best partition that gives stage i to cards[i]. Requires from 1 to
// `blocks` cards. Scores about 2 x cards x (blocks - cards) stages.
Partition PartitionInOrder(int64_t blocks, std::span<const size_t> cards, StageScore score);

// The best partition over every order that starts with `first_card`, given
// counts[i] copies of card i, each of which takes one stage. Requires
// counts[first_card] >= 1 and no more copies than blocks. Time and memory grow
// with blocks x the product of (counts[i] + 1), which the caller must bound.
Partition PartitionInAnyOrder(int64_t blocks, std::span<const int64_t> counts, size_t first_card,
                              StageScore score);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_PLACE_PARTITION_H_
