// What a cache costs. `size` and every engine count it here.

#ifndef BLOCKFIT_PLANNER_FOOTPRINT_CACHE_H_
#define BLOCKFIT_PLANNER_FOOTPRINT_CACHE_H_

#include <algorithm>
#include <cstdint>
#include <optional>

#include "planner/inventory/inventory.h"
#include "quant/base/checked.h"
#include "quant/layout/dtype.h"

namespace blockfit {

struct CacheFormat {
  Dtype dtype = Dtype::kBfloat16;  // The model's own, which convolution state is kept in.
  Dtype kv_dtype = Dtype::kBfloat16;
  // A latent is kept in FP8 with scales, and only its rotary part in 16 bits.
  bool scaled_latent = false;
  // Of recurrent state, unless the config fixes that. Unset: `dtype`.
  std::optional<Dtype> state_dtype;
  bool forces_state_dtype = false;  // `state_dtype` holds whatever the config says.
  int64_t proposed_tokens = 0;      // Speculation keeps a convolution's inputs for these too.
  int64_t ranks = 1;                // That the heads are split over.
};

// One token in one layer, on one rank.
Checked TokenBytes(const AttentionGeometry& attention, const CacheFormat& format);
// One sequence in one layer, on one rank.
Checked StateBytes(const RecurrentGeometry& state, const CacheFormat& format);

// What each of `ranks` holds of `extent`, where `grouped` of it belongs to `groups` that are never
// split: with more ranks than groups, they are replicated.
constexpr int64_t ShardExtent(int64_t extent, int64_t grouped, int64_t groups, int64_t ranks) {
  if (ranks == 1) return extent;
  return (extent - grouped) / ranks + (groups > 0 ? grouped / std::min(ranks, groups) : 0);
}

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_FOOTPRINT_CACHE_H_
