#include "planner/plan/paging.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "planner/plan/sharding.h"
#include "quant/base/checked.h"
#include "quant/base/errors.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"
#include "quant/base/units.h"

namespace blockfit {
namespace {

constexpr int64_t kVllmPageTokens = 16;
// The kernels of latent attention read pages of at least this many tokens.
constexpr int64_t kLatentPageTokens = 64;
// FP8 keys have a float32 scale for each so many elements.
constexpr int64_t kScaleGroup = 128;
// SGLang's --swa-full-tokens-ratio, and the share that --mamba-full-memory-ratio 0.9 comes to.
constexpr double kSlidingPoolRatio = 0.8;
constexpr double kStatePoolShare = 0.9 / 1.9;

Checked ScaledFp8Bytes(int64_t width) { return Checked(CeilDiv(width, kScaleGroup)) * 4 + width; }

Checked TokenBytes(const Setup& setup, const AttentionGeometry& attention) {
  const KvDtype dtype = setup.settings.kv_dtype;
  const Checked indexer = ScaledFp8Bytes(attention.indexer_width);
  if (dtype == KvDtype::kFp8DsMla && attention.is_latent()) {
    return ScaledFp8Bytes(attention.latent_width) + Checked(attention.rope_width) * 2 + indexer;
  }
  int64_t width = 1;
  if (dtype == KvDtype::kAuto) width = DtypeBytes(setup.settings.dtype);
  if (dtype == KvDtype::kFloat16 || dtype == KvDtype::kBfloat16) width = 2;
  const int64_t heads = std::max<int64_t>(1, attention.kv_heads / setup.attention_tp());
  return Checked(heads) * (attention.key_width + attention.value_width) * width + indexer;
}

Checked StateBytes(const Setup& setup, const RecurrentGeometry& state) {
  const int64_t ranks = setup.attention_tp();
  const Dtype dtype = setup.settings.dtype;
  const Dtype state_dtype =
      state.state_dtype.value_or(setup.engine() == EngineKind::kSglang ? Dtype::kFloat32 : dtype);
  const Checked convolution =
      Checked(ShardExtent(state.conv_channels, state.grouped_channels, state.groups, ranks)) *
      std::max<int64_t>(state.conv_kernel - 1, 0) * DtypeBytes(dtype);
  return convolution + Checked(state.heads / ranks) * state.head_width * state.state_width *
                           DtypeBytes(state_dtype);
}

CacheGroupKind KindOf(AttentionSpan span) {
  if (span == AttentionSpan::kSliding) return CacheGroupKind::kSliding;
  return span == AttentionSpan::kChunked ? CacheGroupKind::kChunked : CacheGroupKind::kFull;
}

bool AnyAttention(const Setup& setup, bool (*has)(const AttentionGeometry&)) {
  return std::ranges::any_of(setup.inventory->distinct_blocks, [has](const BlockInventory& block) {
    return block.attention && has(*block.attention);
  });
}

bool AnyRecurrent(const Setup& setup, RecurrentKind kind) {
  return std::ranges::any_of(setup.inventory->distinct_blocks, [kind](const BlockInventory& block) {
    return block.recurrent && block.recurrent->kind == kind;
  });
}

int64_t CachedStates(const Setup& setup) {
  const bool mamba2 = AnyRecurrent(setup, RecurrentKind::kMamba2);
  return std::max(setup.profile->cached_states, mamba2 ? setup.profile->cached_mamba2_states : 1);
}

absl::Status CheckModelled(const Setup& setup) {
  const auto refuse = [](std::string_view what) {
    return Error(absl::StatusCode::kUnimplemented,
                 "how engines page {} is not modelled; `size` gives the weights and the cache",
                 what);
  };
  if (AnyAttention(setup, [](const auto& layer) { return layer.span == AttentionSpan::kCross; })) {
    return refuse("cross-attention");
  }
  if (AnyAttention(setup, [](const auto& layer) { return layer.compression > 0; })) {
    return refuse("compressed attention");
  }
  if (setup.profile->caches_every_mamba_page && setup.request->prefix_caching.value_or(false) &&
      (AnyRecurrent(setup, RecurrentKind::kMamba) || AnyRecurrent(setup, RecurrentKind::kMamba2))) {
    return refuse("Mamba state under this version's prefix caching");
  }
  return absl::OkStatus();
}

// The tokens of a page, before recurrent state has its say.
int64_t BasePageTokens(const Setup& setup, int64_t usual) {
  const bool sparse =
      AnyAttention(setup, [](const auto& layer) { return layer.indexer_width > 0; });
  return setup.request->page_tokens.value_or(sparse ? kLatentPageTokens : usual);
}

// In a hybrid, a page of attention grows until it could hold a recurrent state.
int64_t VllmPageTokens(const Setup& setup, int64_t token_bytes, int64_t state_bytes) {
  int64_t tokens = BasePageTokens(setup, kVllmPageTokens);
  if (state_bytes == 0 || token_bytes == 0) return tokens;
  if (AnyAttention(setup, [](const auto& layer) { return layer.is_latent(); })) {
    tokens = std::max(tokens, 2 * kLatentPageTokens);
  }
  return tokens * CeilDiv(state_bytes, tokens * token_bytes);
}

}  // namespace

absl::StatusOr<Paging> Paging::Create(const Setup& setup) {
  RETURN_IF_ERROR(CheckModelled(setup));
  Paging paging;
  RETURN_IF_ERROR(paging.SortLayers(setup));
  const auto recurrent = [](const Bucket& kind) { return kind.kind == CacheGroupKind::kRecurrent; };
  if (std::ranges::any_of(paging.buckets_, recurrent)) {
    const bool hybrid = !std::ranges::all_of(paging.buckets_, recurrent);
    const bool cached = setup.request->prefix_caching.value_or(
        setup.profile->hybrid_prefix_caching && (hybrid || setup.engine() == EngineKind::kSglang));
    paging.states_ = cached ? CachedStates(setup) : 1;
  }
  if (setup.engine() == EngineKind::kSglang) {
    paging.GroupAsSglang(setup);
  } else {
    paging.GroupAsVllm(setup);
  }
  return paging;
}

absl::Status Paging::SortLayers(const Setup& setup) {
  const Inventory& inventory = *setup.inventory;
  const auto bucket_of = [this](CacheGroupKind kind, int64_t window, Checked checked_bytes) {
    const int64_t bytes = checked_bytes.ValueOr(kMaxLayerCacheBytes + 1);
    if (bytes == 0) return -1;
    const auto* const same = std::ranges::find_if(buckets_, [&](const Bucket& bucket) {
      return bucket.kind == kind && bucket.window == window && bucket.bytes == bytes;
    });
    const auto index = static_cast<int>(same - buckets_.begin());
    if (same == buckets_.end())
      buckets_.push_back({.kind = kind, .window = window, .bytes = bytes});
    return index;
  };
  // Each distinct block's buckets: for its attention and for its state, or -1.
  absl::InlinedVector<std::array<int, 2>, 8> members;
  for (const BlockInventory& block : inventory.distinct_blocks) {
    auto& [attention, state] = members.emplace_back(std::array{-1, -1});
    if (block.attention && !block.attention->shares_kv) {
      attention = bucket_of(KindOf(block.attention->span),
                            std::min(block.attention->window, kMaxContextTokens),
                            TokenBytes(setup, *block.attention));
    }
    if (block.recurrent) {
      state = bucket_of(CacheGroupKind::kRecurrent, 0, StateBytes(setup, *block.recurrent));
    }
    if (std::ssize(buckets_) > kMaxCacheKinds) {
      return BadInput("the model has more than the limit of {} kinds of cache", kMaxCacheKinds);
    }
  }
  if (buckets_.empty()) return BadInput("the model keeps no cache, so there is nothing to plan");

  const size_t stride = inventory.schedule.size() + 1;
  layers_before_.resize(buckets_.size() * stride);
  for (size_t i = 0; i < buckets_.size(); ++i) {
    if (buckets_[i].bytes > kMaxLayerCacheBytes) {
      return BadInput("a layer's cache is past the limit of {}", FormatBytes(kMaxLayerCacheBytes));
    }
    int32_t layers = 0;
    size_t position = i * stride;
    for (const int block : inventory.schedule) {
      const auto [attention, state] = members[static_cast<size_t>(block)];
      layers += std::cmp_equal(attention, i) || std::cmp_equal(state, i) ? 1 : 0;
      layers_before_[++position] = layers;
    }
    buckets_[i].layers = layers;
  }
  return absl::OkStatus();
}

void Paging::GroupAsVllm(const Setup& setup) {
  const PlanSettings& settings = setup.settings;
  logs_request_tokens_ = setup.profile->logs_request_tokens;
  int64_t token_bytes = 0;
  int64_t state_bytes = 0;
  int64_t layers = 0;
  for (const Bucket& bucket : buckets_) {
    int64_t& largest = bucket.kind == CacheGroupKind::kRecurrent ? state_bytes : token_bytes;
    largest = std::max(largest, bucket.bytes);
    layers += bucket.layers;
  }
  const int64_t tokens = VllmPageTokens(setup, token_bytes, state_bytes);
  const int64_t page_bytes = token_bytes > 0 ? tokens * token_bytes : state_bytes;
  const int64_t batches = setup.profile->overlaps_batches ? settings.pp + 1 : 1;
  const auto group_for = [&](const Bucket& bucket, int64_t page_tokens) {
    const bool recurrent = bucket.kind == CacheGroupKind::kRecurrent;
    return CacheGroup{
        .kind = bucket.kind,
        .count = bucket.groups,
        .layers = bucket.layers,
        .tokens_per_page = recurrent && states_ == 1 ? settings.context : page_tokens,
        .window = bucket.window,
        .tokens_in_flight = bucket.window > 0 ? batches * settings.max_batched_tokens : 0,
        .states = recurrent ? states_ : 1};
  };

  one_table_ = std::ranges::all_of(buckets_, [this](const Bucket& bucket) {
    return bucket.kind == buckets_[0].kind && bucket.window == buckets_[0].window;
  });
  if (one_table_) {
    for (Bucket& bucket : buckets_) bucket.page_bytes = bucket.bytes * (has_state() ? 1 : tokens);
    groups_.push_back(group_for(buckets_[0], tokens));
    groups_[0].layers = layers;
    return;
  }
  const auto [fewest, most] = std::ranges::minmax(buckets_, {}, &Bucket::layers);
  const bool alike = static_cast<double>(most.layers) <
                     static_cast<double>(fewest.layers) * setup.profile->group_ratio;
  for (Bucket& bucket : buckets_) {
    bucket.groups = CeilDiv(bucket.layers, alike ? most.layers : fewest.layers);
    bucket.page_bytes = page_bytes;
    // Narrower layers fill the page with more tokens, if those come out even; else it is padded.
    const bool fills = bucket.kind != CacheGroupKind::kRecurrent && token_bytes % bucket.bytes == 0;
    groups_.push_back(group_for(bucket, fills ? page_bytes / bucket.bytes : tokens));
  }
}

void Paging::GroupAsSglang(const Setup& setup) {
  one_table_ = true;
  separate_pools_ = true;
  const int64_t tokens = BasePageTokens(setup, 1);
  const bool sliding_pool =
      Lists(setup.profile->sliding_pool_families, setup.inventory->model_type) &&
      std::ranges::count(buckets_, CacheGroupKind::kFull, &Bucket::kind) > 0;
  CacheGroup attention = {.tokens_per_page = tokens};
  CacheGroup state = {.kind = CacheGroupKind::kRecurrent, .states = states_};
  for (Bucket& bucket : buckets_) {
    if (bucket.kind == CacheGroupKind::kRecurrent) {
      state.layers += bucket.layers;
      continue;
    }
    attention.layers += bucket.layers;
    bucket.page_bytes = bucket.bytes * tokens;
    if (sliding_pool && bucket.window > 0) {
      bucket.page_bytes =
          std::llround(std::ceil(kSlidingPoolRatio * static_cast<double>(bucket.page_bytes)));
      sliding_reach_ = std::max(sliding_reach_, bucket.window + setup.settings.max_batched_tokens);
    }
  }
  groups_.push_back(attention.layers > 0 ? attention : state);
  if (states_ == 1) fixed_slots_ = setup.request->max_seqs.value_or(0);
  if (setup.request->cache_tokens) most_pages_ = *setup.request->cache_tokens / tokens;
}

PageCost Paging::CostOf(int64_t first_block, int64_t end_block) const {
  PageCost cost;
  const size_t stride = layers_before_.size() / buckets_.size();
  for (size_t i = 0; i < buckets_.size(); ++i) {
    const Bucket& bucket = buckets_[i];
    const int64_t layers = layers_before_[i * stride + static_cast<size_t>(end_block)] -
                           layers_before_[i * stride + static_cast<size_t>(first_block)];
    if (separate_pools_ && bucket.kind == CacheGroupKind::kRecurrent) {
      cost.slot_bytes += layers * bucket.bytes;
    } else if (one_table_) {
      cost.page_bytes += layers * bucket.page_bytes;
    } else {
      // A kind's layers are dealt to its groups in turn, and the fullest group sets the size.
      cost.page_bytes =
          std::max(cost.page_bytes, CeilDiv(layers, bucket.groups) * bucket.page_bytes);
    }
  }
  return cost;
}

Room Paging::RoomIn(int64_t pool_bytes, const PageCost& cost) const {
  if (pool_bytes <= 0) return {.pages = 0, .slots = 0};
  Room room;
  if (cost.slot_bytes > 0) {
    const auto share = static_cast<int64_t>(static_cast<double>(pool_bytes) * kStatePoolShare);
    room.slots = fixed_slots_ > 0 ? std::min(fixed_slots_, pool_bytes / cost.slot_bytes)
                                  : share / cost.slot_bytes;
    // Setting the whole share aside errs by less than a slot, and more memory never holds less.
    pool_bytes -=
        fixed_slots_ > 0
            ? std::min(pool_bytes, (Checked(fixed_slots_) * cost.slot_bytes).ValueOr(pool_bytes))
            : share;
  }
  if (cost.page_bytes > 0) room.pages = std::min(pool_bytes / cost.page_bytes, most_pages_);
  if (separate_pools_ && groups_[0].kind == CacheGroupKind::kRecurrent) room.pages = room.slots;
  return room;
}

Demand Paging::DemandOf(int64_t tokens) const {
  int64_t pages = 0;
  for (const CacheGroup& group : groups_) pages += PagesPerRequest(group, tokens);
  return {.pages = static_cast<double>(pages),
          .sliding_tokens = static_cast<double>(std::min(tokens, sliding_reach_))};
}

Demand Paging::DemandOf(std::span<const LengthShare> mix) const {
  Demand mean;
  for (const LengthShare& part : mix) {
    const Demand demand = DemandOf(part.tokens);
    mean.pages += part.share * demand.pages;
    mean.sliding_tokens += part.share * demand.sliding_tokens;
  }
  return mean;
}

double Paging::SidePoolRequests(const Room& room, const Demand& demand) const {
  auto requests = static_cast<double>(Room::kUnbounded);
  if (separate_pools_ && has_state()) {
    const int64_t whole = room.slots / states_;
    requests = static_cast<double>(whole);
  }
  if (demand.sliding_tokens > 0) {
    const double tokens =
        static_cast<double>(room.pages) * static_cast<double>(groups_[0].tokens_per_page);
    requests = std::min(requests, kSlidingPoolRatio * tokens / demand.sliding_tokens);
  }
  return requests;
}

double Paging::Requests(const Room& room, const Demand& demand) const {
  const double requests = static_cast<double>(room.pages) / demand.pages;
  return separate_pools_ ? std::min(requests, SidePoolRequests(room, demand)) : requests;
}

bool Paging::StateBinds(const Room& room, const Demand& demand) const {
  if (!has_state()) return false;
  if (separate_pools_) {
    return static_cast<double>(room.slots) / static_cast<double>(states_) <=
           static_cast<double>(room.pages) / demand.pages;
  }
  int64_t state_pages = 0;
  for (const CacheGroup& group : groups_) {
    if (group.kind == CacheGroupKind::kRecurrent) state_pages += PagesPerRequest(group, 1);
  }
  return 2 * static_cast<double>(state_pages) > demand.pages;
}

int64_t Paging::LoggedTokens(const Room& room, int64_t context) const {
  constexpr int64_t kMost = int64_t{1} << 62;
  if (logs_request_tokens_) {
    const double tokens = Requests(room, DemandOf(context)) * static_cast<double>(context);
    return static_cast<int64_t>(std::min(tokens, static_cast<double>(kMost)));
  }
  int64_t groups = 0;
  for (const CacheGroup& group : groups_) groups += group.count;
  const CacheGroup finest = std::ranges::min(groups_, {}, &CacheGroup::tokens_per_page);
  return (Checked(room.pages) / groups * finest.tokens_per_page).ValueOr(kMost);
}

}  // namespace blockfit
