// Wide memory accesses. A thread moves a packet of up to 32 bytes in accesses of up to 16. Only a
// packet that is misaligned, or cut short by the end of its buffer, goes byte by byte, so callers
// need no padding and kernels no special tail.

#ifndef BLOCKFIT_CUDA_KERNELS_WINDOW_CUH_
#define BLOCKFIT_CUDA_KERNELS_WINDOW_CUH_

#include <cuda_runtime.h>

#include <cstdint>

namespace blockfit::cuda {

inline constexpr int kWidestAccess = 16;

template <int kBytes>
struct alignas(kBytes < kWidestAccess ? kBytes : kWidestAccess) Packet {
  static constexpr int kWords = kBytes / 4;
  uint32_t word[kWords];
};

// Shifts the low byte of `bits` in at the top, so that four calls fill a word in memory order.
__device__ inline uint32_t AppendByte(uint32_t word, uint32_t bits) {
  return __byte_perm(word, bits, 0x4321);
}

inline constexpr int kCacheLineBytes = 128;

__device__ inline void PrefetchToL2([[maybe_unused]] const void* address) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}

// The slow paths stay out of line, where they cost the fast ones no registers.
template <int kBytes>
__device__ __noinline__ Packet<kBytes> LoadBytes(const uint8_t* from, int available) {
  Packet<kBytes> packet{};
#pragma unroll
  for (int i = 0; i < kBytes; ++i) {
    if (i < available) packet.word[i / 4] |= uint32_t{from[i]} << (i % 4 * 8);
  }
  return packet;
}

template <int kBytes>
__device__ __noinline__ void StoreBytes(uint8_t* to, int available, Packet<kBytes> packet) {
#pragma unroll
  for (int i = 0; i < kBytes; ++i) {
    if (i < available) to[i] = static_cast<uint8_t>(packet.word[i / 4] >> (i % 4 * 8));
  }
}

// The packets of a buffer from some point on. The 64-bit arithmetic and the test of alignment are
// done once, here, which leaves one 32-bit comparison for each access.
template <int kBytes>
class Window {
 public:
  // Starts at packet `first` of a buffer of `size` bytes, and reaches at most 1 GiB further.
  __device__ Window(const void* buffer, int64_t size, int64_t first = 0)
      : start_(static_cast<uint8_t*>(const_cast<void*>(buffer)) + first * kBytes),
        size_(static_cast<int>(min(size - first * kBytes, int64_t{1} << 30))),
        whole_(reinterpret_cast<uintptr_t>(buffer) % alignof(Packet<kBytes>) == 0
                   ? static_cast<int>(static_cast<uint32_t>(size_) / kBytes)
                   : 0) {}

  // Gives zeros past the end.
  __device__ Packet<kBytes> Load(int index) const {
    if (index < whole_) return reinterpret_cast<const Packet<kBytes>*>(start_)[index];
    if (!Reaches(index)) return {};
    return LoadBytes<kBytes>(start_ + index * kBytes, size_ - index * kBytes);
  }

  // Drops what lies past the end.
  __device__ void Store(int index, const Packet<kBytes>& packet) const {
    if (index < whole_) {
      reinterpret_cast<Packet<kBytes>*>(start_)[index] = packet;
    } else if (Reaches(index)) {
      StoreBytes(start_ + index * kBytes, size_ - index * kBytes, packet);
    }
  }

  __device__ bool Reaches(int index) const { return index * kBytes < size_; }

 private:
  uint8_t* start_;
  int size_;
  int whole_;  // The packets that one wide access can move.
};

}  // namespace blockfit::cuda

#endif  // BLOCKFIT_CUDA_KERNELS_WINDOW_CUH_
