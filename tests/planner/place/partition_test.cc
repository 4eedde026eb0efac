#include "planner/place/partition.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <limits>
#include <numeric>
#include <random>
#include <vector>

#include "gtest/gtest.h"
#include "tests/planner/place/brute_force.h"

namespace blockfit {
namespace {

// Very unequal blocks, some of them free, so that ties and forced bad stages are common.
class Puzzle {
 public:
  Puzzle(std::mt19937& random, int64_t blocks, size_t cards) {
    for (int64_t block = 0; block < blocks; ++block)
      loads_.push_back(static_cast<double>(random() % 4 * (random() % 9)));
    for (size_t card = 0; card < cards; ++card)
      rooms_.push_back(static_cast<double>(random() % 60));
  }

  double operator()(int64_t first, int64_t end, size_t card) const {
    const double ends = (first == 0 ? 5 : 0) + (end == std::ssize(loads_) ? 9 : 0);
    return rooms_[card] - std::reduce(loads_.begin() + first, loads_.begin() + end, ends);
  }

  double Worst(const std::vector<size_t>& cards, const std::vector<int64_t>& split) const {
    double worst = std::numeric_limits<double>::infinity();
    int64_t first = 0;
    for (size_t stage = 0; stage < cards.size(); ++stage) {
      worst = std::min(worst, (*this)(first, first + split[stage], cards[stage]));
      first += split[stage];
    }
    EXPECT_EQ(first, std::ssize(loads_));
    return worst;
  }

  double Best(const std::vector<size_t>& cards) const {
    double best = -std::numeric_limits<double>::infinity();
    for (const auto& split : AllSplits(std::ssize(loads_), cards.size()))
      best = std::max(best, Worst(cards, split));
    return best;
  }

  // Checks that the stages earn the score, and returns their cards.
  std::vector<size_t> Audit(const Partition& partition) const {
    std::vector<size_t> cards;
    std::vector<int64_t> split;
    for (const auto& [card, blocks] : partition.stages) {
      EXPECT_GE(blocks, 1);
      cards.push_back(card);
      split.push_back(blocks);
    }
    EXPECT_EQ(Worst(cards, split), partition.score);
    return cards;
  }

 private:
  std::vector<double> loads_;
  std::vector<double> rooms_;
};

TEST(Partition, InOrderEqualsBruteForce) {
  for (uint32_t seed = 0; seed < 500; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const size_t blocks = 1 + (random() % 10);
    std::vector<size_t> cards(1 + (random() % blocks));
    std::iota(cards.begin(), cards.end(), 0);
    const Puzzle puzzle(random, static_cast<int64_t>(blocks), cards.size());
    const Partition partition = PartitionInOrder(static_cast<int64_t>(blocks), cards, puzzle);
    EXPECT_EQ(partition.score, puzzle.Best(cards));
    EXPECT_EQ(puzzle.Audit(partition), cards);
  }
}

TEST(Partition, InAnyOrderEqualsBruteForce) {
  for (uint32_t seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    std::vector<size_t> cards(1 + (random() % 5));
    std::vector<int64_t> counts(3);
    for (size_t& card : cards) ++counts[card = random() % counts.size()];
    const auto blocks = static_cast<int64_t>(cards.size() + (random() % 4));
    const Puzzle puzzle(random, blocks, counts.size());

    std::sort(cards.begin() + 1, cards.end());
    double best = puzzle.Best(cards);
    while (std::next_permutation(cards.begin() + 1, cards.end()))
      best = std::max(best, puzzle.Best(cards));
    const Partition partition = PartitionInAnyOrder(blocks, counts, cards.front(), puzzle);
    EXPECT_EQ(partition.score, best);
    EXPECT_TRUE(std::ranges::is_permutation(puzzle.Audit(partition), cards));
    EXPECT_EQ(partition.stages.front().card, cards.front());
  }
}

TEST(Partition, ScoresEachEndAboutTwice) {
  int64_t calls = 0;
  std::vector<size_t> cards(100);
  std::iota(cards.begin(), cards.end(), 0);
  PartitionInOrder(1000, cards, [&calls](int64_t first, int64_t end, size_t card) {
    ++calls;
    return static_cast<double>(1 + (card % 7)) / static_cast<double>(end - first);
  });
  EXPECT_LE(calls, 2 * 100 * 901);
}

}  // namespace
}  // namespace blockfit
