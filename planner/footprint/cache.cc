#include <cstdint>

#include "absl/status/statusor.h"
#include "planner/footprint/footprint.h"
#include "planner/inventory/inventory.h"
#include "quant/base/checked.h"
#include "quant/base/status_macros.h"
#include "quant/layout/dtype.h"

namespace blockfit {
namespace {

// Engines keep an indexer's keys in FP8, with a float32 scale for each 128.
Checked IndexerBytes(int64_t width) { return Checked(width) + 4 * CeilDiv(width, 128); }

Checked KvBytes(Checked elements, Dtype kv_dtype) {
  const Checked values = CeilDiv(elements * DtypeBits(kv_dtype), 8);
  // NVFP4 has a one-byte scale for each 16 values.
  return kv_dtype == Dtype::kFloat4E2M1 ? values + CeilDiv(elements, 16) : values;
}

Checked RecurrentBytes(const RecurrentGeometry& recurrent, Dtype dtype) {
  const int64_t columns = recurrent.conv_kernel > 0 ? recurrent.conv_kernel - 1 : 0;
  return Checked(recurrent.conv_channels) * columns * DtypeBytes(dtype) +
         Checked(recurrent.heads) * recurrent.head_width * recurrent.state_width *
             DtypeBytes(recurrent.state_dtype.value_or(dtype));
}

}  // namespace

absl::StatusOr<BlockCache> CacheOf(const BlockInventory& block, Dtype dtype, Dtype kv_dtype) {
  BlockCache cache;
  Checked elements;
  Checked bytes;
  Checked state = block.recurrent ? RecurrentBytes(*block.recurrent, dtype) : 0;
  if (block.attention && !block.attention->shares_kv &&
      block.attention->span != AttentionSpan::kCross) {
    const AttentionGeometry& attention = *block.attention;
    const Checked kv = (Checked(attention.key_width) + attention.value_width) * attention.kv_heads;
    elements = kv + attention.indexer_width;
    bytes = KvBytes(kv, kv_dtype) + IndexerBytes(attention.indexer_width);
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
