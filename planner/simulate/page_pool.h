// A scheduler's pages: who holds how many, and which of the free ones still have a prefix in them.
// A ledger charges the most that a request can hold; this counts what it holds in each step.

#ifndef BLOCKFIT_PLANNER_SIMULATE_PAGE_POOL_H_
#define BLOCKFIT_PLANNER_SIMULATE_PAGE_POOL_H_

#include <cstddef>
#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "planner/plan/cache_layout.h"
#include "planner/workload/trace.h"

namespace blockfit {

// One request's part of the pool.
struct Holding {
  int64_t pages = 0;  // With its prefix, whoever else has that.
  size_t blocks = 0;  // Of its prefix, which it shares.
  // Of a preempted request: the tokens that its freed pages hold, and their place in the free
  // queue.
  int64_t left_tokens = 0;
  int64_t left_until = 0;
};

// Freed pages keep their contents until they are taken again, oldest first. Only counts are kept: a
// page is still there while fewer pages have been evicted than were ahead of it.
class PagePool {
 public:
  // Keeps a reference to `layout`.
  PagePool(const CacheLayout& layout, bool caches_prefixes);

  int64_t used() const { return used_; }
  int64_t free() const { return pages_ - used_; }
  // Whether a request's pages can fall as it grows.
  bool has_windows() const { return has_windows_; }

  // Of a request whose tokens up to `end` are in a step, and up to `processed` are out of all.
  int64_t PagesAt(int64_t processed, int64_t end) const;
  // The length up to which a request of `end` tokens needs no change.
  int64_t CoveredUntil(int64_t end) const;
  // The tokens that each of so many requests can surely grow by.
  int64_t SureGrowth(int64_t requests) const;

  // If all `tokens` of a request have room, takes what the cache has of them and returns how many
  // those are. Otherwise it returns -1.
  int64_t Admit(const TracedRequest& request, int64_t tokens, Holding& holding);
  // False, with no change, if the pool has too few.
  bool Resize(int64_t pages, Holding& holding);
  // Lets others find the blocks of the prefix that lie within `computed` tokens.
  void Publish(const TracedRequest& request, int64_t computed, Holding& holding);
  // The pages of the first `computed` tokens stay in the cache.
  void Release(const TracedRequest& request, int64_t computed, Holding& holding);

 private:
  struct Block {
    int64_t holders = 0;
    int64_t until = 0;  // Without holders, where it starts in the free queue.
  };

  int64_t WholePages(int64_t tokens) const;
  int64_t BlockPages(const TracedRequest& request, size_t block) const;

  const CacheLayout& layout_;
  bool caches_prefixes_;
  bool has_windows_ = false;
  int64_t pages_;
  int64_t used_ = 0;
  int64_t cached_ = 0;   // Free pages that have contents.
  int64_t evicted_ = 0;  // Of those, how many have ever been taken.
  absl::flat_hash_map<uint64_t, Block> blocks_;
  size_t sweep_at_ = 1024;
};

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_SIMULATE_PAGE_POOL_H_
