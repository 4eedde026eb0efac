#include "planner/place/shared_pool.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <limits>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "planner/plan/result.h"
#include "quant/base/cancellation.h"
#include "quant/base/errors.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"
#include "quant/base/units.h"

namespace blockfit {
namespace {

constexpr int64_t kMostFittingSteps = 300'000;

// Branch and bound: adds stage after stage while those so far have room, and could beat the best.
class FittingSearch {
 public:
  FittingSearch(const StageCosts& costs, std::span<const Gpu> cards, const Partition& near)
      : costs_(costs), cards_(cards), order_(near.stages), most_blocks_(cards.size()) {}

  FittingSplit Run(bool reorder) && {
    if (!MeasureCards()) return {};
    const std::vector<Partition::Stage> start = order_;
    const auto later = std::span(order_).subspan(1);
    do {
      int64_t room = 0;
      for (const Partition::Stage& stage : order_) room += most_blocks_[stage.card];
      steps_ += std::ssize(order_);
      AddStage(0, room);
      if (reorder) std::ranges::next_permutation(later, {}, &Partition::Stage::card);
    } while (!Stopped() && !std::ranges::equal(order_, start, {}, &Partition::Stage::card,
                                               &Partition::Stage::card));
    return {.partition = std::move(best_), .complete = !Stopped()};
  }

 private:
  bool Stopped() const { return steps_ > kMostFittingSteps || !CheckCancelled().ok(); }

  // Finds the most blocks that each card has room for. The stage that sets the pool loses nothing
  // to the others, so it must fit alone: this returns whether any stage does.
  bool MeasureCards() {
    bool any_fits = false;
    for (size_t card = 0; card < cards_.size() && !Stopped(); ++card) {
      int64_t& most = most_blocks_[card];
      for (int64_t first = 0; first < costs_.blocks(); ++first) {
        const auto assess = [&](int64_t blocks) {
          ++steps_;
          return costs_.Assess({{StageRange{first, first + blocks, &cards_[card]}}});
        };
        any_fits = any_fits || assess(1).verdict == Verdict::kFits;
        while (first + most < costs_.blocks() && assess(most + 1).has_room) ++most;
      }
    }
    return any_fits || Stopped();
  }

  // `room` is the most blocks that the stages from this one on can hold.
  void AddStage(int64_t first, int64_t room) {
    const auto [card, usual] = order_[ranges_.size()];
    const int64_t later_stages = std::ssize(order_) - std::ssize(ranges_) - 1;
    const int64_t later_room = room - most_blocks_[card];
    const int64_t least = std::max<int64_t>(1, costs_.blocks() - first - later_room);
    const int64_t most = std::min(most_blocks_[card], costs_.blocks() - first - later_stages);
    // Sizes are tried outwards from the usual one: 0, +1, -1, +2 and so on.
    for (int64_t turn = 0; turn <= 2 * (most - least) && !Stopped(); ++turn) {
      const int64_t blocks =
          std::clamp(usual, least, most) + (turn % 2 == 1 ? (turn + 1) / 2 : -turn / 2);
      if (blocks < least || blocks > most) continue;
      ranges_.push_back({first, first + blocks, &cards_[card]});
      steps_ += std::ssize(ranges_);
      const Assessment so_far = costs_.Assess(ranges_);
      if (so_far.has_room && (!best_ || so_far.concurrency > best_->score)) {
        if (later_stages > 0) {
          AddStage(first + blocks, later_room);
        } else if (so_far.verdict == Verdict::kFits) {
          Keep(so_far.concurrency);
        }
      }
      ranges_.pop_back();
    }
  }

  void Keep(double concurrency) {
    best_ = {.stages = order_, .score = concurrency};
    for (size_t stage = 0; stage < ranges_.size(); ++stage) {
      best_->stages[stage].blocks = ranges_[stage].end_block - ranges_[stage].first_block;
    }
  }

  const StageCosts& costs_;
  std::span<const Gpu> cards_;
  std::vector<Partition::Stage> order_;  // With the sizes to try first.
  std::vector<int64_t> most_blocks_;     // For each card.
  std::vector<StageRange> ranges_;       // The stages so far.
  std::optional<Partition> best_;
  int64_t steps_ = 0;
};

}  // namespace

// Each round finds the largest shared pool among the splits that could still win: those whose every
// stage would beat the best split so far, if it had the last round's pool. Pools only fall from
// round to round.
absl::StatusOr<Partition> RoomiestSharingPool(const StageCosts& costs, std::span<const Gpu> cards,
                                              Partitioner partitioner, int64_t& steps) {
  constexpr double kRuledOut = -std::numeric_limits<double>::infinity();
  Partition best{.score = kRuledOut};
  std::optional<int64_t> pool;
  while (steps <= kMaxReorderSteps) {
    RETURN_IF_ERROR(CheckCancelled());
    Partition next = partitioner([&](int64_t first, int64_t end, size_t card) {
      ++steps;
      if (pool && costs.ConcurrencyIn(first, end, *pool) <= best.score) return kRuledOut;
      return static_cast<double>(costs.Cost(first, end, cards[card]).pool_bytes);
    });
    if (next.score <= 0) return pool ? best : next;

    pool = static_cast<int64_t>(next.score);
    next.score = std::numeric_limits<double>::infinity();
    int64_t first = 0;
    for (const Partition::Stage& stage : next.stages) {
      next.score = std::min(next.score, costs.ConcurrencyIn(first, first + stage.blocks, *pool));
      first += stage.blocks;
    }
    if (next.score > best.score) best = std::move(next);
  }
  return Error(absl::StatusCode::kOutOfRange,
               "finding the best split of a shared pool is past the limit of {} steps; use fewer "
               "stages, or list them in the order to use",
               FormatCount(kMaxReorderSteps));
}

FittingSplit FittingSharingPool(const StageCosts& costs, std::span<const Gpu> cards,
                                const Partition& near, bool reorder) {
  return FittingSearch(costs, cards, near).Run(reorder);
}

}  // namespace blockfit
