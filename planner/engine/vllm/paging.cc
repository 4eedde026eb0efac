// vLLM has one pool of equal pages. It cuts each kind of layer into groups of one size, so that a
// page of any group fills the same memory.

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "absl/status/statusor.h"
#include "planner/engine/torch/precision.h"
#include "planner/engine/vllm/parts.h"
#include "quant/base/checked.h"
#include "quant/base/status_macros.h"

namespace blockfit {
namespace {

using Kind = CacheKinds::Kind;

bool AnyRecurrent(const Setup& setup, RecurrentKind kind) {
  return std::ranges::any_of(setup.inventory->distinct_blocks, [kind](const BlockInventory& block) {
    return block.recurrent && block.recurrent->kind == kind;
  });
}

// The recurrent states that a request holds. Prefix caching keeps earlier ones too.
int64_t StatesPerRequest(const Setup& setup, const VllmRules& rules, bool hybrid) {
  if (!setup.request->prefix_caching.value_or(rules.hybrid_prefix_caching &&
                                              (hybrid || rules.caches_pure_state)))
    return 1;
  const bool mamba2 = AnyRecurrent(setup, RecurrentKind::kMamba2);
  return std::max(rules.cached_states, mamba2 ? rules.cached_mamba2_states : 1);
}

// In a hybrid, a page of attention grows until it could hold a recurrent state.
int64_t HybridPageTokens(const Setup& setup, const VllmRules& rules, int64_t token_bytes,
                         int64_t state_bytes) {
  int64_t tokens = BasePageTokens(setup, rules.page_tokens);
  if (state_bytes == 0 || token_bytes == 0) return tokens;
  if (AnyAttention(setup, &AttentionGeometry::is_latent)) {
    tokens = std::max(tokens, 2 * kLatentPageTokens);
  }
  return tokens * CeilDiv(state_bytes, tokens * token_bytes);
}

int64_t TokensInFlight(const Setup& setup, const VllmRules& rules) {
  const int64_t ahead = setup.features().schedules_ahead && !setup.pools ? 1 : 0;
  return (rules.overlaps_batches ? setup.settings.pp + ahead : 1) *
         setup.settings.max_batched_tokens;
}

CacheGroup GroupOf(const Setup& setup, const VllmRules& rules, int64_t states, const Kind& kind,
                   int64_t page_tokens) {
  const int64_t context = setup.settings.context;
  const auto& features = setup.features();
  CacheGroup group = {.kind = kind.kind,
                      .count = kind.groups,
                      .layers = kind.layers,
                      .tokens_per_page = page_tokens};
  if (kind.kind == CacheGroupKind::kCross) {
    // An encoder with no fixed length may be given as much as the decoder.
    group.states = CeilDiv(kind.window > 0 ? kind.window : context, page_tokens);
  } else if (kind.recurrent()) {
    if (states == 1) group.tokens_per_page = context;
    // Each proposed token needs a state to fall back on.
    group.states = states + (features.speculation ? features.speculation->tokens : 0);
  } else {
    group.tokens_per_page *= features.context_parallel;
    group.window = kind.window;
    group.tokens_in_flight = kind.window > 0 ? TokensInFlight(setup, rules) : 0;
  }
  return group;
}

class VllmPaging final : public Paging {
 public:
  VllmPaging(CacheKinds sorted, const Setup& setup, const VllmRules& rules);

  PageCost CostOf(int64_t first_block, int64_t end_block) const override {
    if (one_table_) return Paging::CostOf(first_block, end_block);
    // A kind's layers are dealt to its groups in turn, and the fullest group sets the size.
    PageCost cost;
    for (const Kind& kind : kinds_.all()) {
      const int64_t layers = CeilDiv(kinds_.LayersIn(kind, first_block, end_block), kind.groups);
      cost.page_bytes = std::max(cost.page_bytes, layers * kind.page_bytes);
    }
    return cost;
  }

  int64_t LoggedTokens(const Room& room, int64_t context) const override {
    return logs_request_tokens_ ? RequestTokens(room, context)
                                : Paging::LoggedTokens(room, context);
  }

 private:
  bool logs_request_tokens_;
  bool one_table_ = false;  // A page has a part in every layer, not only in one group's.
};

VllmPaging::VllmPaging(CacheKinds sorted, const Setup& setup, const VllmRules& rules)
    : Paging(std::move(sorted), kVllmPageTokens), logs_request_tokens_(rules.logs_request_tokens) {
  const std::span<Kind> kinds = kinds_.all();
  groups_.clear();
  int64_t token_bytes = 0;
  int64_t state_bytes = 0;
  int64_t layers = 0;
  for (const Kind& kind : kinds) {
    int64_t& largest = kind.recurrent() ? state_bytes : token_bytes;
    largest = std::max(largest, kind.bytes);
    layers += kind.layers;
  }
  const int64_t tokens = HybridPageTokens(setup, rules, token_bytes, state_bytes);
  const int64_t page_bytes = token_bytes > 0 ? tokens * token_bytes : state_bytes;
  const int64_t states = StatesPerRequest(setup, rules, /*hybrid=*/token_bytes > 0);

  one_table_ = std::ranges::all_of(kinds, [&kinds](const Kind& kind) {
    return kind.kind == kinds[0].kind && kind.window == kinds[0].window;
  });
  if (one_table_) {
    for (Kind& kind : kinds) kind.page_bytes = kind.bytes * (has_state() ? 1 : tokens);
    groups_.push_back(GroupOf(setup, rules, states, kinds[0], tokens));
    groups_[0].layers = layers;
    AddEncoderTokens(ImageTokens(setup));
    return;
  }
  const auto [fewest, most] = std::ranges::minmax(kinds, {}, &Kind::layers);
  const bool alike =
      static_cast<double>(most.layers) < static_cast<double>(fewest.layers) * rules.group_ratio;
  for (Kind& kind : kinds) {
    kind.groups = CeilDiv(kind.layers, alike ? most.layers : fewest.layers);
    kind.page_bytes = page_bytes;
    // Narrower layers fill the page with more tokens, if those come out even; else it is padded.
    const bool fills = !kind.recurrent() && token_bytes % kind.bytes == 0;
    groups_.push_back(
        GroupOf(setup, rules, states, kind, fills ? page_bytes / kind.bytes : tokens));
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Paging>> CreateVllmPaging(const Setup& setup,
                                                         const VllmRules& rules) {
  if (setup.inventory->encoder_only) return BatchAsPool(setup.settings.max_batched_tokens);
  ASSIGN_OR_RETURN(CacheKinds kinds, SortCaches(setup, rules));
  if (AnyAttention(setup, [](const auto& layer) { return layer.compression > 0; })) {
    return CreateCompressedPaging(std::move(kinds), setup, TokensInFlight(setup, rules));
  }
  if (rules.caches_every_mamba_page && setup.request->prefix_caching.value_or(false) &&
      (AnyRecurrent(setup, RecurrentKind::kMamba) || AnyRecurrent(setup, RecurrentKind::kMamba2))) {
    return UnmodelledPaging("Mamba state under this version's prefix caching");
  }
  return std::make_unique<VllmPaging>(std::move(kinds), setup, rules);
}

}  // namespace blockfit
