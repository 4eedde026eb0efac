// SGLang has a pool for each kind of layer, in fixed proportions.

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "planner/engine/sglang/parts.h"
#include "planner/engine/torch/precision.h"
#include "quant/base/checked.h"
#include "quant/base/status_macros.h"

namespace blockfit {
namespace {

class SglangPaging final : public Paging {
 public:
  SglangPaging(CacheKinds kinds, const Setup& setup, const SglangRules& rules);

  PageCost CostOf(int64_t first_block, int64_t end_block) const override {
    PageCost cost = Paging::CostOf(first_block, end_block);
    for (const CacheKinds::Kind& kind : kinds_.all()) {
      if (kind.recurrent())
        cost.slot_bytes += kinds_.LayersIn(kind, first_block, end_block) * kind.bytes;
    }
    return cost;
  }

  Room Divide(int64_t pool_bytes, const PageCost& cost) const override {
    Room room;
    if (cost.slot_bytes > 0) {
      const auto share = static_cast<int64_t>(static_cast<double>(pool_bytes) * state_share_);
      room.slots = fixed_slots_ > 0 ? std::min(fixed_slots_, pool_bytes / cost.slot_bytes)
                                    : share / cost.slot_bytes;
      // Setting the whole share aside errs by less than a slot, and more memory never holds less.
      pool_bytes -=
          fixed_slots_ > 0
              ? std::min(pool_bytes, (Checked(fixed_slots_) * cost.slot_bytes).ValueOr(pool_bytes))
              : share;
    }
    if (cost.page_bytes > 0) room.pages = std::min(pool_bytes / cost.page_bytes, most_pages_);
    if (groups_[0].kind == CacheGroupKind::kRecurrent) room.pages = room.slots;
    return room;
  }

  Demand DemandOf(int64_t tokens) const override {
    return {.pages = Paging::DemandOf(tokens).pages,
            .sliding_tokens = static_cast<double>(std::min(tokens, sliding_reach_))};
  }

  double SidePoolRequests(const Room& room, const Demand& demand) const override {
    auto requests = static_cast<double>(Room::kUnbounded);
    if (states_ > 0) {
      const int64_t whole = room.slots / states_;
      requests = static_cast<double>(whole);
    }
    if (demand.sliding_tokens > 0) {
      const double tokens =
          static_cast<double>(room.pages) * static_cast<double>(groups_[0].tokens_per_page);
      requests = std::min(requests, sliding_ratio_ * tokens / demand.sliding_tokens);
    }
    return requests;
  }

  bool StateBinds(const Room& room, const Demand& demand) const override {
    return states_ > 0 && static_cast<double>(room.slots) / static_cast<double>(states_) <=
                              static_cast<double>(room.pages) / demand.pages;
  }

 private:
  double state_share_;
  double sliding_ratio_;
  int64_t states_ = 0;         // Of each request; 0 without recurrent layers.
  int64_t sliding_reach_ = 0;  // The most tokens of a request in the sliding pool; 0 without one.
  int64_t fixed_slots_ = 0;    // The state pool's size, unless it takes its usual share.
  int64_t most_pages_ = Room::kUnbounded;
};

SglangPaging::SglangPaging(CacheKinds kinds, const Setup& setup, const SglangRules& rules)
    : Paging(std::move(kinds), BasePageTokens(setup, 1)),
      state_share_(setup.features().state_ratio / (1 + setup.features().state_ratio)),
      sliding_ratio_(setup.features().sliding_ratio) {
  const PlanRequest& request = *setup.request;
  if (has_state())
    states_ =
        request.prefix_caching.value_or(rules.hybrid_prefix_caching) ? rules.cached_states : 1;
  // Verifying proposals keeps a state for each of them.
  if (states_ > 0 && setup.features().speculation) states_ += setup.features().speculation->tokens;
  if (states_ == 1) fixed_slots_ = request.max_seqs.value_or(0);
  fixed_slots_ = request.features.state_slots.value_or(fixed_slots_);
  if (request.cache_tokens) most_pages_ = *request.cache_tokens / groups_[0].tokens_per_page;

  const bool sliding_pool =
      setup.inventory->HasAnyTrait(rules.sliding_pool_families) &&
      std::ranges::count(kinds_.all(), CacheGroupKind::kFull, &CacheKinds::Kind::kind) > 0;
  CacheGroup state = {.kind = CacheGroupKind::kRecurrent, .states = states_};
  for (CacheKinds::Kind& kind : kinds_.all()) {
    if (kind.recurrent()) state.layers += kind.layers;
    if (!sliding_pool || kind.window == 0) continue;
    kind.page_bytes = Share(kind.page_bytes, sliding_ratio_);
    sliding_reach_ = std::max(sliding_reach_, kind.window + setup.settings.max_batched_tokens);
  }
  // Without attention, the slots of state are the pages.
  if (groups_[0].layers == 0) groups_[0] = state;
  AddEncoderTokens(ImageTokens(setup));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Paging>> CreateSglangPaging(const Setup& setup,
                                                           const SglangRules& rules) {
  if (setup.inventory->encoder_only) return BatchAsPool(setup.settings.max_batched_tokens);
  if (AnyAttention(setup, [](const auto& layer) { return layer.compression > 0; })) {
    return UnmodelledPaging("compressed attention in SGLang");
  }
  ASSIGN_OR_RETURN(CacheKinds kinds, SortCaches(setup, rules));
  if (std::ranges::count(kinds.all(), CacheGroupKind::kCross, &CacheKinds::Kind::kind) > 0) {
    return UnmodelledPaging("an encoder-decoder in SGLang");
  }
  return std::make_unique<SglangPaging>(std::move(kinds), setup, rules);
}

}  // namespace blockfit
