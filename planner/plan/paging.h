// How an engine cuts its cache pool into pages, and how many requests those hold.

#ifndef BLOCKFIT_PLANNER_PLAN_PAGING_H_
#define BLOCKFIT_PLANNER_PLAN_PAGING_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "planner/plan/cache_layout.h"
#include "planner/plan/setup.h"

namespace blockfit {

// What the cache of one pipeline stage costs each of its ranks.
struct PageCost {
  int64_t page_bytes = 0;
  int64_t slot_bytes = 0;  // One slot of SGLang's separate pool for recurrent state.
};

// What a pool holds. A replica has the least of each over its stages.
struct Room {
  static constexpr int64_t kUnbounded = int64_t{1} << 52;

  int64_t pages = kUnbounded;
  int64_t slots = kUnbounded;
};

// What one request takes, or the mean request of a mix.
struct Demand {
  double pages = 0;
  double sliding_tokens = 0;  // In SGLang's separate pool for sliding windows.
};

// vLLM has one pool of equal pages. It sorts layers by what they cache, and cuts each kind into
// groups of one size, so that a page of any group fills the same memory. SGLang has a pool for each
// kind, in fixed proportions.
class Paging {
 public:
  static absl::StatusOr<Paging> Create(const Setup& setup);

  PageCost CostOf(int64_t first_block, int64_t end_block) const;
  Room RoomIn(int64_t pool_bytes, const PageCost& cost) const;
  Demand DemandOf(int64_t tokens) const;
  Demand DemandOf(std::span<const LengthShare> mix) const;
  double Requests(const Room& room, const Demand& demand) const;
  // The part of Requests() that SGLang's separate pools decide.
  double SidePoolRequests(const Room& room, const Demand& demand) const;
  // Whether recurrent state, more than attention, limits the requests.
  bool StateBinds(const Room& room, const Demand& demand) const;

  // The cache's size in tokens, as the engine logs it.
  int64_t LoggedTokens(const Room& room, int64_t context) const;
  std::span<const CacheGroup> groups() const { return groups_; }
  bool has_state() const { return states_ > 0; }

 private:
  // Layers that cache alike.
  struct Bucket {
    CacheGroupKind kind = CacheGroupKind::kFull;
    int64_t window = 0;
    int64_t bytes = 0;  // Of one layer: for each token or, if recurrent, in all.
    int64_t layers = 0;
    int64_t groups = 1;
    int64_t page_bytes = 0;  // Of one layer.
  };

  absl::Status SortLayers(const Setup& setup);
  void GroupAsVllm(const Setup& setup);
  void GroupAsSglang(const Setup& setup);

  absl::InlinedVector<Bucket, 4> buckets_;
  // For each bucket, running sums of its layers over the blocks, from 0.
  std::vector<int32_t> layers_before_;
  absl::InlinedVector<CacheGroup, 4> groups_;
  bool one_table_ = false;  // A page has a part in every layer, not only in one group's.
  bool logs_request_tokens_ = false;
  int64_t states_ = 0;  // Of each request; 0 without recurrent layers.

  // SGLang only.
  bool separate_pools_ = false;
  int64_t sliding_reach_ = 0;  // The most tokens of a request in the sliding pool; 0 without one.
  int64_t fixed_slots_ = 0;    // The state pool's size, unless it takes its usual share.
  int64_t most_pages_ = Room::kUnbounded;
};

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_PLAN_PAGING_H_
