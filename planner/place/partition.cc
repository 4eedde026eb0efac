#include "planner/place/partition.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <limits>
#include <numeric>
#include <span>
#include <vector>

#include "quant/base/cancellation.h"
#include "quant/base/limits.h"

namespace blockfit {
namespace {

// A dynamic programme. A row stands for a set of cards that hold the leading
// stages. Its cell number `extra` is the best way for them to hold one block
// each plus `extra` more.
class Table {
 public:
  // Row 0 is the empty set, which holds nothing.
  Table(int64_t blocks, int64_t stages, size_t rows, StageScore score)
      : stages_(stages),
        width_(static_cast<size_t>(blocks - stages + 1)),
        score_(score),
        cells_(rows * width_) {
    cells_[0].score = kInfinity;
    starts_.reserve(width_);
  }

  // Improves row `to` by putting `card` after the `depth` stages of row `from`.
  //
  // The new stage may start wherever the earlier ones may end. A start is
  // useless once a later one has an equal or better lead-up, so along the queue
  // `starts_` the lead-ups worsen while the new stage, being shorter, improves.
  // The best start is where the two cross, and as the stage's end moves on, the
  // crossing only moves on too.
  void Extend(size_t from, int64_t depth, size_t card, size_t to) {
    const std::span<const Cell> before = Row(from);
    const std::span<Cell> after = Row(to);
    starts_.clear();
    size_t front = 0;
    const bool cancelled = !CheckCancelled().ok();
    for (size_t extra = 0; extra < width_; ++extra) {
      if (depth > 0 || extra == 0) {
        while (starts_.size() > front && before[starts_.back()].score <= before[extra].score) {
          starts_.pop_back();
        }
        starts_.push_back(extra);
      }
      // The last stage ends at the last block.
      if (depth + 1 == stages_ && extra + 1 < width_) continue;

      const auto stage_score = [&] {
        if (cancelled) return 0.0;
        return score_(depth + static_cast<int64_t>(starts_[front]),
                      depth + 1 + static_cast<int64_t>(extra), card);
      };
      double own = stage_score();
      while (front + 1 < starts_.size() && own <= before[starts_[front + 1]].score) {
        ++front;
        own = stage_score();
      }
      const double worst = std::min(own, before[starts_[front]].score);
      if (worst >= after[extra].score) {
        after[extra] = {.score = worst,
                        .from_row = static_cast<uint32_t>(from),
                        .from_extra = static_cast<uint16_t>(starts_[front]),
                        .card = static_cast<uint16_t>(card)};
      }
    }
  }

  // Walks back from the last cell of `row`, the set of all cards.
  Partition Trace(size_t row) {
    size_t extra = width_ - 1;
    Partition partition{.score = Row(row)[extra].score};
    while (row != 0) {
      const Cell& cell = Row(row)[extra];
      partition.stages.push_back(
          {.card = cell.card, .blocks = static_cast<int64_t>(extra - cell.from_extra + 1)});
      row = cell.from_row;
      extra = cell.from_extra;
    }
    std::ranges::reverse(partition.stages);
    return partition;
  }

 private:
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();

  // Narrow, since the most blocks on half as many cards take 4 million cells.
  struct Cell {
    double score = -kInfinity;
    uint32_t from_row = 0;
    uint16_t from_extra = 0;
    uint16_t card = 0;
  };
  static_assert(kMaxBlocks <= std::numeric_limits<uint16_t>::max());

  std::span<Cell> Row(size_t row) { return std::span(cells_).subspan(row * width_, width_); }

  int64_t stages_;
  size_t width_;
  StageScore score_;
  std::vector<Cell> cells_;
  std::vector<size_t> starts_;
};

}  // namespace

Partition PartitionInOrder(int64_t blocks, std::span<const size_t> cards, StageScore score) {
  Table table(blocks, std::ssize(cards), cards.size() + 1, score);
  for (size_t stage = 0; stage < cards.size(); ++stage) {
    table.Extend(stage, static_cast<int64_t>(stage), cards[stage], stage + 1);
  }
  return table.Trace(cards.size());
}

Partition PartitionInAnyOrder(int64_t blocks, std::span<const int64_t> counts, size_t first_card,
                              StageScore score) {
  // A set of the cards after the first is a number with one digit for each
  // card: the copies of it in use. Set n has row n + 1.
  std::vector<size_t> radices;
  std::vector<size_t> strides;
  size_t sets = 1;
  for (size_t card = 0; card < counts.size(); ++card) {
    radices.push_back(static_cast<size_t>(counts[card]) + (card == first_card ? 0 : 1));
    strides.push_back(sets);
    sets *= radices.back();
  }

  Table table(blocks, std::reduce(counts.begin(), counts.end()), sets + 1, score);
  table.Extend(0, 0, first_card, 1);
  for (size_t set = 0; set < sets; ++set) {
    const auto in_use = [&](size_t card) { return set / strides[card] % radices[card]; };
    int64_t depth = 1;
    for (size_t card = 0; card < counts.size(); ++card) {
      depth += static_cast<int64_t>(in_use(card));
    }
    for (size_t card = 0; card < counts.size(); ++card) {
      if (in_use(card) + 1 == radices[card]) continue;
      table.Extend(set + 1, depth, card, set + strides[card] + 1);
    }
  }
  return table.Trace(sets);
}

}  // namespace blockfit
