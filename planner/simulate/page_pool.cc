#include "planner/simulate/page_pool.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "planner/plan/cache_layout.h"
#include "planner/workload/trace.h"
#include "quant/base/limits.h"
#include "quant/base/rounding.h"

namespace blockfit {
namespace {

int64_t PrefixTokens(const TracedRequest& request, size_t blocks) {
  return static_cast<int64_t>(blocks) * request.prefix_block_tokens;
}

}  // namespace

PagePool::PagePool(const CacheLayout& layout, bool caches_prefixes)
    : layout_(layout),
      caches_prefixes_(caches_prefixes),
      pages_(layout.pages - layout.reserved_pages) {
  for (const CacheGroup& group : layout.groups) has_windows_ |= group.window > 0;
}

int64_t PagePool::PagesAt(int64_t processed, int64_t end) const {
  int64_t pages = 0;
  for (const CacheGroup& group : layout_.groups) {
    int64_t held = PagesPerRequest(group, end);
    if (group.window > 0) {
      const int64_t behind = group.kind == CacheGroupKind::kChunked
                                 ? processed / group.window * group.window
                                 : std::max<int64_t>(processed - group.window + 1, 0);
      held = std::min(held, group.count * (CeilDiv(end, group.tokens_per_page) -
                                           behind / group.tokens_per_page));
    }
    pages += held;
  }
  return pages;
}

int64_t PagePool::CoveredUntil(int64_t end) const {
  if (has_windows_) return end;
  int64_t covered = kMaxContextTokens;
  for (const CacheGroup& group : layout_.groups) {
    if (group.kind == CacheGroupKind::kFull)
      covered = std::min(covered, RoundUp(end, group.tokens_per_page));
  }
  return covered;
}

int64_t PagePool::SureGrowth(int64_t requests) const {
  int64_t growing = 0;
  int64_t page_tokens = kMaxContextTokens;
  for (const CacheGroup& group : layout_.groups) {
    if (group.kind == CacheGroupKind::kRecurrent) continue;
    growing += group.count;
    page_tokens = std::min(page_tokens, group.tokens_per_page);
  }
  if (growing == 0) return kMaxContextTokens;
  return std::min(free() / (growing * requests), kMaxContextTokens) * page_tokens;
}

int64_t PagePool::WholePages(int64_t tokens) const {
  int64_t pages = 0;
  for (const CacheGroup& group : layout_.groups)
    pages += group.kind == CacheGroupKind::kFull ? PrefixPages(group, tokens) : 0;
  return pages;
}

int64_t PagePool::BlockPages(const TracedRequest& request, size_t block) const {
  return WholePages(PrefixTokens(request, block + 1)) - WholePages(PrefixTokens(request, block));
}

int64_t PagePool::Admit(const TracedRequest& request, int64_t tokens, Holding& holding) {
  size_t blocks = 0;
  int64_t in_use = 0;  // Of the pages that are found, those that others hold.
  // An engine always computes a request's last token.
  for (; blocks < request.prefix.size() && PrefixTokens(request, blocks + 1) < tokens; ++blocks) {
    const auto block = blocks_.find(request.prefix[blocks]);
    if (block == blocks_.end() || (block->second.holders == 0 && block->second.until < evicted_))
      break;
    if (block->second.holders > 0) in_use += BlockPages(request, blocks);
  }
  if (PagesAt(0, tokens) - in_use > free()) return -1;

  const int64_t page_tokens = layout_.groups.front().tokens_per_page;
  int64_t found = PrefixTokens(request, blocks);
  if (blocks >= holding.blocks && layout_.shares_prefixes) {
    // A preempted request's last pages are evicted first.
    const int64_t lost = std::max<int64_t>(evicted_ - holding.left_until, 0) * page_tokens;
    found = std::max(found, std::min(holding.left_tokens - lost, tokens - 1));
  }
  found = found / page_tokens * page_tokens;
  for (size_t i = 0; i < blocks; ++i) ++blocks_[request.prefix[i]].holders;
  holding = {.pages = WholePages(std::max(found, PrefixTokens(request, blocks))), .blocks = blocks};
  used_ += holding.pages - in_use;
  cached_ = std::clamp<int64_t>(cached_ - (holding.pages - in_use), 0, free());
  return found;
}

bool PagePool::Resize(int64_t pages, Holding& holding) {
  if (pages - holding.pages > free()) return false;
  used_ += pages - holding.pages;
  holding.pages = pages;
  const int64_t evicted = std::max<int64_t>(cached_ - free(), 0);
  cached_ -= evicted;
  evicted_ += evicted;
  return true;
}

void PagePool::Publish(const TracedRequest& request, int64_t computed, Holding& holding) {
  for (; caches_prefixes_ && holding.blocks < request.prefix.size() &&
         PrefixTokens(request, holding.blocks + 1) <= std::min(computed, request.input_tokens);
       ++holding.blocks) {
    // Where another request got there first, this one keeps a copy of its own.
    Block& block = blocks_[request.prefix[holding.blocks]];
    if (block.holders > 0) return;
    block.holders = 1;
  }
}

void PagePool::Release(const TracedRequest& request, int64_t computed, Holding& holding) {
  const int64_t shared = WholePages(PrefixTokens(request, holding.blocks));
  used_ -= holding.pages - shared;
  holding.pages = 0;
  if (!caches_prefixes_) return;
  holding.left_tokens =
      computed / layout_.groups.front().tokens_per_page * layout_.groups.front().tokens_per_page;
  holding.left_until = evicted_ + cached_;
  cached_ += std::max<int64_t>(WholePages(computed) - shared, 0);
  for (size_t i = holding.blocks; i-- > 0;) {
    Block& block = blocks_[request.prefix[i]];
    if (--block.holders > 0) continue;
    block.until = evicted_ + cached_;
    used_ -= BlockPages(request, i);
    cached_ += BlockPages(request, i);
  }
  if (blocks_.size() < sweep_at_) return;
  absl::erase_if(blocks_, [this](const auto& entry) {
    return entry.second.holders == 0 && entry.second.until < evicted_;
  });
  sweep_at_ = std::max(sweep_at_, 2 * blocks_.size());
}

}  // namespace blockfit
