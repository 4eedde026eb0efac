// How vLLM pages compressed attention, as in DeepSeek-V4. Each layer keeps a window of recent
// tokens. Most also keep one entry for every few tokens, and the state of the compressor that makes
// them.

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "planner/budget/pages.h"
#include "planner/engine/paging.h"
#include "planner/engine/setup.h"
#include "planner/engine/vllm/parts.h"
#include "planner/inventory/inventory.h"
#include "quant/base/rounding.h"

namespace blockfit {
namespace {

constexpr int64_t kCompressedPageTokens = 256;
constexpr int64_t kWindowPageTokens = 64;
constexpr int64_t kPageAlignment = 576;

// An entry is FP8 with a scale for each 64 values, and a rotary part in 16 bits.
int64_t EntryBytes(const AttentionGeometry& layer) {
  return RoundUp(layer.latent_width + CeilDiv(layer.latent_width, 64), 8) + 2 * layer.rope_width;
}

// One layer's part of a page of compressed entries, and of its indexer's.
int64_t CompressedBytes(const AttentionGeometry& layer) {
  const int64_t entries = CeilDiv(kCompressedPageTokens, layer.compression);
  const int64_t indexer = layer.indexer_width + 4 * CeilDiv(layer.indexer_width, 128);
  return RoundUp(entries * EntryBytes(layer), kPageAlignment) +
         RoundUp(entries * indexer, kPageAlignment);
}

class CompressedPaging final : public Paging {
 public:
  CompressedPaging(CacheKinds sorted, const Setup& setup, int64_t in_flight)
      : Paging(std::move(sorted), kCompressedPageTokens) {
    int64_t compressing = 0;
    int64_t commonest = 1;
    CacheGroup windows = {.kind = CacheGroupKind::kSliding,
                          .tokens_per_page = kWindowPageTokens,
                          .tokens_in_flight = in_flight};
    for (CacheKinds::Kind& kind : kinds_.all()) {
      windows.layers += kind.layers;
      windows.window = std::max(windows.window, kind.window);
      kind.page_bytes = 0;
      for (const BlockInventory& block : setup.inventory->distinct_blocks) {
        if (!block.attention || block.attention->compression != kind.compression) continue;
        window_bytes_ = RoundUp(kWindowPageTokens * EntryBytes(*block.attention), kPageAlignment);
        if (kind.compression > 0) kind.page_bytes = CompressedBytes(*block.attention);
      }
      if (kind.compression == 0) continue;
      compressing += kind.layers;
      commonest = std::max(commonest, kind.layers);
      // A compressor's state is a window over the tokens of its next entry. Fine ones overlap, and
      // are twice as wide.
      const bool fine = kind.compression <= 4;
      groups_.push_back({.kind = CacheGroupKind::kSliding,
                         .layers = kind.layers,
                         .tokens_per_page = fine ? 4 : 8,
                         .window = kind.compression * (fine ? 2 : 1),
                         .tokens_in_flight = in_flight});
    }
    groups_[0].layers = compressing;
    // The windows are cut into groups about as large as the commonest compression's.
    windows.count = std::max<int64_t>((windows.layers + commonest / 2) / commonest, 1);
    groups_.push_back(windows);
  }

  PageCost CostOf(int64_t first_block, int64_t end_block) const override {
    const int64_t windows = CeilDiv(end_block - first_block, groups_.back().count) * window_bytes_;
    return {.page_bytes = std::max(Paging::CostOf(first_block, end_block).page_bytes, windows)};
  }

  int64_t LoggedTokens(const Room& room, int64_t context) const override {
    return RequestTokens(room, context);
  }

 private:
  int64_t window_bytes_ = 0;  // One layer's part of a page of the windows.
};

}  // namespace

std::unique_ptr<Paging> CreateCompressedPaging(CacheKinds kinds, const Setup& setup,
                                               int64_t tokens_in_flight) {
  return std::make_unique<CompressedPaging>(std::move(kinds), setup, tokens_in_flight);
}

}  // namespace blockfit
