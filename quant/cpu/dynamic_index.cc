#include "quant/cpu/dynamic_index.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <ranges>

#include "quant/cpu/rules.h"
#include "quant/layout/code_tables.h"

namespace blockfit {
namespace {

constexpr uint32_t kBuckets = 1U << (32 - kDynamicPositionBits);

int32_t EntryOf(uint32_t bucket) {
  const int32_t inversion = bucket < kBuckets / 2 ? 0 : kDynamicPositionMask;
  const auto code_at = [&](int32_t position) {
    const uint32_t bits = bucket << kDynamicPositionBits | (position ^ inversion);
    return DynamicCode(FloatOfBits(bits), kDynamicMap.data());
  };
  const int lowest = code_at(0);
  const int32_t entry = lowest << kDynamicPositionBits;
  if (code_at(kDynamicPositionMask) <= lowest) return entry;

  const int32_t first_above =
      *std::ranges::partition_point(std::views::iota(0, kDynamicPositionMask + 1),
                                    [&](int32_t position) { return code_at(position) == lowest; });
  return entry + (kDynamicPositionMask + 1 - first_above);
}

struct Index {
  Index() {
    for (uint32_t bucket = 0; bucket < kBuckets; ++bucket) {
      entries[bucket] = EntryOf(bucket);
    }
  }

  std::array<int32_t, kBuckets> entries{};
};

}  // namespace

const int32_t* DynamicIndex() {
  static const Index kIndex;
  return kIndex.entries.data();
}

}  // namespace blockfit
