// Row-wise INT8, with one CTA a row.

#ifndef BLOCKFIT_CUDA_KERNELS_INT8_CUH_
#define BLOCKFIT_CUDA_KERNELS_INT8_CUH_

#include <cstdint>
#include <type_traits>

#include "cuda/kernels/threads.cuh"
#include "cuda/kernels/values.cuh"
#include "cuda/kernels/window.cuh"
#include "cuda/parts.h"
#include "quant/cpu/rules.h"

namespace blockfit::cuda {

// A row waits in registers for its absmax, so it is read once. Only the columns
// beyond 128 KiB are read again, from the L2 cache.
template <typename T>
inline constexpr int kHeldOctets = 128 / kOctetBytes<T>;

template <typename T>
__device__ Octet<__half> RoundToHalf(const Octet<T>& octet) {
  if constexpr (std::is_same_v<T, __half>) {
    return octet;
  } else {
    return Narrow<__half>(Widen<T>(octet));
  }
}

// Int8Code of rules.h. An addition rounds faster than a conversion does.
__device__ inline Packet<kOctet> EncodeInt8(const Octet<__half>& octet, float scale) {
  constexpr float kRounder = 0x1.8p23F;  // Leaves the integer in the low bits.
  const Floats<kOctet> floats = Widen<__half>(octet);
  Packet<kOctet> codes{};
#pragma unroll
  for (int i = 0; i < kOctet; ++i) {
    const uint32_t bits = BitsOfFloat(floats.value[i] * scale + kRounder);
    codes.word[i / 4] = AppendByte(codes.word[i / 4], bits);
  }
  return codes;
}

template <typename T>
__global__ void __launch_bounds__(kMaxThreads)
    QuantizeInt8(const T* values, int64_t columns, Int8Parts out) {
  const auto row = OctetsOf(values + blockIdx.x * columns, columns);
  const Window<kOctet> codes(out.codes + blockIdx.x * columns, columns);
  const int threads = static_cast<int>(blockDim.x);
  const int first_unheld = kHeldOctets<T> * threads + Thread();

  Octet<T> loaded[kHeldOctets<T>];
#pragma unroll
  for (int i = 0; i < kHeldOctets<T>; ++i) loaded[i] = row.Load(i * threads + Thread());
  Octet<__half> held[kHeldOctets<T>];
#pragma unroll
  for (int i = 0; i < kHeldOctets<T>; ++i) held[i] = RoundToHalf<T>(loaded[i]);
  uint32_t bits = AbsmaxBits<__half>(held);
#pragma unroll 1
  for (int i = first_unheld; row.Reaches(i); i += threads) {
    bits = max(bits, AbsmaxBits<__half, 1>({RoundToHalf<T>(row.Load(i))}));
  }

  const float absmax = FloatOfBits(CtaMax(bits));
  if (Thread() == 0) out.absmax[blockIdx.x] = absmax;
  const float scale = Int8Scale(absmax);
#pragma unroll
  for (int i = 0; i < kHeldOctets<T>; ++i) {
    codes.Store(i * threads + Thread(), EncodeInt8(held[i], scale));
  }
#pragma unroll 1
  for (int i = first_unheld; row.Reaches(i); i += threads) {
    codes.Store(i, EncodeInt8(RoundToHalf<T>(row.Load(i)), scale));
  }
}

template <typename T>
__global__ void __launch_bounds__(kMaxThreads)
    DequantizeInt8(Int8Parts in, T* values, int64_t columns) {
  const Window<kPerVector<T>> codes(in.codes + blockIdx.x * columns, columns);
  const auto row = VectorsOf(values + blockIdx.x * columns, columns);
  const int threads = static_cast<int>(blockDim.x);
  const float absmax = in.absmax[blockIdx.x];
#pragma unroll 1
  for (int first = Thread(); row.Reaches(first); first += DecodeTile::kSteps * threads) {
    Packet<kPerVector<T>> held[DecodeTile::kSteps];
#pragma unroll
    for (int step = 0; step < DecodeTile::kSteps; ++step) {
      held[step] = codes.Load(first + step * threads);
    }
#pragma unroll
    for (int step = 0; step < DecodeTile::kSteps; ++step) {
      Floats<kPerVector<T>> floats;
#pragma unroll
      for (int i = 0; i < kPerVector<T>; ++i) {
        const auto code = static_cast<int8_t>(held[step].word[i / 4] >> (i % 4 * 8));
        floats.value[i] = Int8Value(code, absmax);
      }
      row.Store(first + step * threads, Narrow<T>(floats));
    }
  }
}

}  // namespace blockfit::cuda

#endif  // BLOCKFIT_CUDA_KERNELS_INT8_CUH_
