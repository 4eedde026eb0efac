// Faulting in a large, new buffer in small pages takes longer than a kernel takes to fill it.

#ifndef BLOCKFIT_QUANT_TENSOR_HUGE_PAGES_H_
#define BLOCKFIT_QUANT_TENSOR_HUGE_PAGES_H_

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <memory>

namespace blockfit {

inline constexpr int64_t kHugePage = int64_t{2} << 20;

// Asks for the huge pages that lie wholly within the buffer, so it occupies no more memory.
inline void PreferHugePages(void* data, size_t bytes) {
  if (std::align(kHugePage, kHugePage, data, bytes) == nullptr) return;
  madvise(data, bytes - bytes % kHugePage, MADV_HUGEPAGE);
}

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_TENSOR_HUGE_PAGES_H_
