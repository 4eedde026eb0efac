#ifndef BLOCKFIT_PLANNER_BUDGET_PAGES_H_
#define BLOCKFIT_PLANNER_BUDGET_PAGES_H_

#include <algorithm>
#include <cstdint>
#include <vector>

namespace blockfit {

enum class CacheGroupKind : uint8_t {
  kFull,       // Keeps every token.
  kSliding,    // Keeps the last `window` tokens.
  kChunked,    // Keeps the current chunk of `window` tokens.
  kRecurrent,  // Keeps one state, whatever the length.
  kCross,      // Keeps the encoder's tokens, whatever the length.
};

// Layers whose pages are taken and freed together.
struct CacheGroup {
  CacheGroupKind kind = CacheGroupKind::kFull;
  // The engine's groups of this kind. Each takes its own pages from the pool.
  int64_t count = 1;
  // The model's layers in all of them.
  int64_t layers = 0;
  int64_t tokens_per_page = 1;
  // Sliding and chunked groups only.
  int64_t window = 0;
  // Tokens that are being computed, and so are held beyond the window.
  int64_t tokens_in_flight = 0;
  // Recurrent and cross groups only: a request's pages. Prefix caching keeps earlier states too.
  int64_t states = 1;
};

// One replica's cache: a pool of equal pages that all groups draw on.
struct CacheLayout {
  // The pages of the rank that has fewest.
  int64_t pages = 0;
  // What one page takes on that rank.
  int64_t page_bytes = 0;
  // Pages that the engine keeps back, though its log counts them.
  int64_t reserved_pages = 0;
  // The most requests that run at once, however short: the engine's sequence limit or, if lower,
  // what SGLang's separate pools for state and for sliding windows hold.
  int64_t max_requests = 0;
  std::vector<CacheGroup> groups;
  // Requests that start alike surely hold one copy of their common pages. That takes prefix
  // caching, and layers that all keep every token: a window's copy may have been evicted.
  bool shares_prefixes = false;
};

// The most pages that one request of `tokens` tokens holds in `group`, over
// all `group.count` of its copies. Never falls as `tokens` grows.
constexpr int64_t PagesPerRequest(const CacheGroup& group, int64_t tokens) noexcept {
  const auto pages = [&group](int64_t held) {
    return (held + group.tokens_per_page - 1) / group.tokens_per_page;
  };
  const int64_t reach = group.window + group.tokens_in_flight;
  switch (group.kind) {
    case CacheGroupKind::kFull:
      return group.count * pages(tokens);
    case CacheGroupKind::kSliding:
      // One page more, since a window seldom starts on a page boundary.
      return group.count * (pages(std::min(reach - 1, tokens)) + 1);
    case CacheGroupKind::kChunked:
      return group.count * pages(std::min(reach, tokens));
    case CacheGroupKind::kRecurrent:
    case CacheGroupKind::kCross:
      break;
  }
  return group.count * group.states;
}

constexpr int64_t PagesPerRequest(const CacheLayout& layout, int64_t tokens) noexcept {
  int64_t total = 0;
  for (const CacheGroup& group : layout.groups) {
    total += PagesPerRequest(group, tokens);
  }
  return total;
}

// The same once its prompt is read, when a window holds no batch beyond its own length.
constexpr int64_t SettledPages(CacheGroup group, int64_t tokens) noexcept {
  group.tokens_in_flight = 0;
  return PagesPerRequest(group, tokens);
}

// The most that all requests together hold beyond their SettledPages: they share the batches.
constexpr int64_t PagesInFlight(const CacheGroup& group) noexcept {
  return group.count *
         ((group.tokens_in_flight + group.tokens_per_page - 1) / group.tokens_per_page);
}

// The whole pages of a prefix, in a group that keeps every token.
constexpr int64_t PrefixPages(const CacheGroup& group, int64_t tokens) noexcept {
  return group.count * (tokens / group.tokens_per_page);
}

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_BUDGET_PAGES_H_
