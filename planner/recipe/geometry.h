// The words with which a recipe's "cache", "cross_cache", "state" and "widths" describe a block.

#ifndef BLOCKFIT_PLANNER_RECIPE_GEOMETRY_H_
#define BLOCKFIT_PLANNER_RECIPE_GEOMETRY_H_

#include <cstdint>

#include "planner/inventory/inventory.h"
#include "quant/base/names.h"

namespace blockfit::recipe {

inline constexpr Named<int64_t AttentionGeometry::*> kCacheFields[] = {
    {"query_heads", &AttentionGeometry::query_heads},
    {"kv_heads", &AttentionGeometry::kv_heads},
    {"key_width", &AttentionGeometry::key_width},
    {"value_width", &AttentionGeometry::value_width},
    {"latent_width", &AttentionGeometry::latent_width},
    {"rope_width", &AttentionGeometry::rope_width},
    {"indexer_width", &AttentionGeometry::indexer_width},
    {"compression", &AttentionGeometry::compression},
    {"caches", &AttentionGeometry::caches},
};

inline constexpr Named<int64_t AttentionGeometry::*> kCrossCacheFields[] = {
    {"query_heads", &AttentionGeometry::query_heads},
    {"kv_heads", &AttentionGeometry::kv_heads},
    {"key_width", &AttentionGeometry::key_width},
    {"value_width", &AttentionGeometry::value_width},
    {"encoder_tokens", &AttentionGeometry::window},
};

inline constexpr Named<int64_t RecurrentGeometry::*> kStateFields[] = {
    {"conv_channels", &RecurrentGeometry::conv_channels},
    {"conv_kernel", &RecurrentGeometry::conv_kernel},
    {"grouped_channels", &RecurrentGeometry::grouped_channels},
    {"groups", &RecurrentGeometry::groups},
    {"heads", &RecurrentGeometry::heads},
    {"head_width", &RecurrentGeometry::head_width},
    {"state_width", &RecurrentGeometry::state_width},
};

inline constexpr Named<RecurrentKind> kStateKinds[] = {
    {"mamba", RecurrentKind::kMamba},
    {"mamba2", RecurrentKind::kMamba2},
    {"gated_delta", RecurrentKind::kGatedDelta},
    {"linear_attention", RecurrentKind::kLinearAttention},
    {"short_convolution", RecurrentKind::kShortConvolution},
};

inline constexpr Named<int64_t FeedForwardGeometry::*> kWidthFields[] = {
    {"dense_width", &FeedForwardGeometry::dense_width},
    {"experts", &FeedForwardGeometry::experts},
    {"experts_per_token", &FeedForwardGeometry::experts_per_token},
    {"expert_width", &FeedForwardGeometry::expert_width},
    {"shared_width", &FeedForwardGeometry::shared_width},
};

}  // namespace blockfit::recipe

#endif  // BLOCKFIT_PLANNER_RECIPE_GEOMETRY_H_
