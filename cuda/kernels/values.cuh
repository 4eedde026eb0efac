// bfloat16, float16 and float32 in packets.
//
// Kernels read an octet, eight neighbouring values, at a time. They write a vector, 16 bytes, at a
// time: two stores that each fill half of a memory sector would halve their speed.

#ifndef BLOCKFIT_CUDA_KERNELS_VALUES_CUH_
#define BLOCKFIT_CUDA_KERNELS_VALUES_CUH_

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "cuda/kernels/window.cuh"
#include "quant/cpu/rules.h"

namespace blockfit::cuda {

inline constexpr int kOctet = 8;

template <typename T>
inline constexpr int kOctetBytes = kOctet * sizeof(T);

template <typename T>
using Octet = Packet<kOctetBytes<T>>;

template <typename T>
inline constexpr int kPerVector = kWidestAccess / sizeof(T);

template <int kCount>
struct Floats {
  float value[kCount];
};

template <typename T>
__device__ Window<kOctetBytes<T>> OctetsOf(const T* values, int64_t count, int64_t first = 0) {
  return {values, count * int64_t{sizeof(T)}, first};
}

template <typename T>
__device__ Window<kWidestAccess> VectorsOf(T* values, int64_t count, int64_t first = 0) {
  return {values, count * int64_t{sizeof(T)}, first};
}

template <typename To, typename From>
__device__ To BitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), static_cast<const void*>(&from), sizeof to);
  return to;
}

template <typename T>
__device__ Floats<kOctet> Widen(const Octet<T>& octet) {
  Floats<kOctet> floats;
#pragma unroll
  for (int i = 0; i < Octet<T>::kWords; ++i) {
    const uint32_t word = octet.word[i];
    if constexpr (std::is_same_v<T, float>) {
      floats.value[i] = FloatOfBits(word);
    } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
      floats.value[2 * i] = FloatOfBits(word << 16);
      floats.value[2 * i + 1] = FloatOfBits(word & 0xFFFF0000);
    } else {
      floats.value[2 * i] = __low2float(BitCast<__half2>(word));
      floats.value[2 * i + 1] = __high2float(BitCast<__half2>(word));
    }
  }
  return floats;
}

// Rounds to nearest-even.
template <typename T>
__device__ Packet<kWidestAccess> Narrow(const Floats<kPerVector<T>>& floats) {
  Packet<kWidestAccess> vector;
#pragma unroll
  for (int i = 0; i < Packet<kWidestAccess>::kWords; ++i) {
    if constexpr (std::is_same_v<T, float>) {
      vector.word[i] = BitsOfFloat(floats.value[i]);
    } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
      vector.word[i] =
          BitCast<uint32_t>(__floats2bfloat162_rn(floats.value[2 * i], floats.value[2 * i + 1]));
    } else {
      vector.word[i] =
          BitCast<uint32_t>(__floats2half2_rn(floats.value[2 * i], floats.value[2 * i + 1]));
    }
  }
  return vector;
}

// The bits of the float32 absmax, which order as unsigned integers with NaN on top. 16-bit values
// are compared two at a time.
template <typename T, int kCount>
__device__ uint32_t AbsmaxBits(const Octet<T> (&octets)[kCount]) {
  if constexpr (std::is_same_v<T, float>) {
    float absmax = 0;
#pragma unroll
    for (int i = 0; i < kCount * kOctet; ++i) {
      absmax = FoldAbsmax(absmax, FloatOfBits(octets[i / kOctet].word[i % kOctet]));
    }
    return BitsOfFloat(absmax);
  } else {
    using Pair = std::conditional_t<std::is_same_v<T, __half>, __half2, __nv_bfloat162>;
    constexpr int kWords = Octet<T>::kWords;
    Pair largest = __habs2(BitCast<Pair>(octets[0].word[0]));
#pragma unroll
    for (int i = 1; i < kCount * kWords; ++i) {
      largest = __hmax2_nan(largest, __habs2(BitCast<Pair>(octets[i / kWords].word[i % kWords])));
    }
    return BitsOfFloat(static_cast<float>(__hmax_nan(largest.x, largest.y)));
  }
}

}  // namespace blockfit::cuda

#endif  // BLOCKFIT_CUDA_KERNELS_VALUES_CUH_
