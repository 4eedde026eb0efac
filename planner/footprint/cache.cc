#include "planner/footprint/cache.h"

#include <cstdint>

#include "absl/status/statusor.h"
#include "planner/footprint/footprint.h"
#include "planner/inventory/inventory.h"
#include "quant/base/checked.h"
#include "quant/base/status_macros.h"
#include "quant/layout/dtype.h"

namespace blockfit {
namespace {

// FP8 values with a float32 scale for each 128, which is how engines keep an indexer's keys.
Checked ScaledFp8Bytes(int64_t width) { return Checked(width) + 4 * CeilDiv(width, 128); }

Checked KvBytes(Checked elements, Dtype kv_dtype) {
  const Checked values = CeilDiv(elements * DtypeBits(kv_dtype), 8);
  // NVFP4 has a one-byte scale for each 16 values.
  return kv_dtype == Dtype::kFloat4E2M1 ? values + CeilDiv(elements, 16) : values;
}

}  // namespace

Checked TokenBytes(const AttentionGeometry& attention, const CacheFormat& format) {
  const Checked indexer = attention.plain_indexer
                              ? Checked(attention.indexer_width) * DtypeBytes(format.dtype)
                              : ScaledFp8Bytes(attention.indexer_width);
  if (format.scaled_latent && attention.is_latent()) {
    return (ScaledFp8Bytes(attention.latent_width) + Checked(attention.rope_width) * 2 + indexer) *
           attention.caches;
  }
  const int64_t heads = CeilDiv(attention.kv_heads, format.ranks);
  const Checked elements = (Checked(attention.key_width) + attention.value_width) * heads;
  return (KvBytes(elements, format.kv_dtype) + indexer) * attention.caches;
}

Checked StateBytes(const RecurrentGeometry& state, const CacheFormat& format) {
  const int64_t channels =
      ShardExtent(state.conv_channels, state.grouped_channels, state.groups, format.ranks);
  const Dtype usual = format.state_dtype.value_or(format.dtype);
  const Dtype state_dtype = format.forces_state_dtype ? usual : state.state_dtype.value_or(usual);
  const int64_t columns =
      state.conv_kernel > 0 ? state.conv_kernel - 1 + format.proposed_tokens : 0;
  return Checked(channels) * columns * DtypeBytes(format.dtype) +
         Checked(state.heads / format.ranks) * state.head_width * state.state_width *
             DtypeBytes(state_dtype);
}

absl::StatusOr<BlockCache> CacheOf(const BlockInventory& block, Dtype dtype, Dtype kv_dtype) {
  const CacheFormat format = {.dtype = dtype, .kv_dtype = kv_dtype};
  BlockCache cache;
  Checked elements;
  Checked bytes;
  Checked state = block.recurrent ? StateBytes(*block.recurrent, format) : 0;
  if (block.cross_attention) {
    state += TokenBytes(*block.cross_attention, format) * block.cross_attention->window;
  }
  if (block.attention && !block.attention->shares_kv &&
      block.attention->span != AttentionSpan::kCross) {
    const AttentionGeometry& attention = *block.attention;
    const Checked kv = (Checked(attention.key_width) + attention.value_width) * attention.kv_heads;
    elements = (kv + attention.indexer_width) * attention.caches;
    bytes = TokenBytes(attention, format);
    if (attention.compression > 0) {
      // The window fills at once; only the compressed entries go on growing.
      state += KvBytes(kv, kv_dtype) * attention.window;
      elements = CeilDiv(elements, attention.compression);
      bytes = CeilDiv(bytes, attention.compression);
    } else if (attention.span != AttentionSpan::kFull) {
      cache.window = attention.window;
    }
  }
  ASSIGN_OR_RETURN(cache.elements_per_token, elements.Value("a block's cache per token"));
  ASSIGN_OR_RETURN(cache.bytes_per_token, bytes.Value("a block's cache per token"));
  ASSIGN_OR_RETURN(cache.state_bytes, state.Value("a block's recurrent state"));
  return cache;
}

}  // namespace blockfit
