// FP8 with one scale a tensor. The conversions are single instructions from
// compute capability 8.9, and the toolkit's emulation below it.

#ifndef BLOCKFIT_CUDA_KERNELS_FP8_CUH_
#define BLOCKFIT_CUDA_KERNELS_FP8_CUH_

#include <cuda_fp8.h>

#include <cmath>
#include <cstdint>

#include "cuda/kernels/threads.cuh"
#include "cuda/kernels/values.cuh"
#include "cuda/kernels/window.cuh"
#include "cuda/parts.h"
#include "quant/cpu/rules.h"
#include "quant/layout/fp8.h"

namespace blockfit::cuda {

// fmaxf skips NaN, as FP8's amax must.
__device__ inline float FoldAmax(float amax, const Floats<kOctet>& floats) {
#pragma unroll
  for (const float value : floats.value) amax = fmaxf(amax, fabsf(value));
  return amax;
}

// Raises *amax, which starts at 0, to the largest of the CTA's values.
__device__ inline void RecordAmax(float value, float* amax) {
  const uint32_t bits = CtaMax(BitsOfFloat(value));
  if (Thread() == 0) atomicMax(reinterpret_cast<uint32_t*>(amax), bits);
}

__device__ inline float ScaleOf(const Fp8Scaling& scaling, Fp8Format format) {
  if (scaling.delayed_scale != 0) return scaling.delayed_scale;
  return Fp8Scale(*scaling.amax, TraitsOf(format).max, /*fallback=*/1);
}

__device__ inline void FinishCast(float scale, float amax, const Fp8Scaling& scaling,
                                  float* scale_inv) {
  if (blockIdx.x == 0 && Thread() == 0) *scale_inv = 1 / scale;
  if (scaling.delayed_scale != 0) RecordAmax(amax, scaling.amax);
}

template <__nv_fp8_interpretation_t kFormat>
__device__ Packet<kOctet> EncodeFp8As(Floats<kOctet> floats, float scale) {
  Packet<kOctet> codes{};
#pragma unroll
  for (int i = 0; i < kOctet; i += 2) {
    const float2 pair = {floats.value[i] * scale, floats.value[i + 1] * scale};
    codes.word[i / 4] |= uint32_t{__nv_cvt_float2_to_fp8x2(pair, __NV_SATFINITE, kFormat)}
                         << (i % 4 * 8);
  }
  return codes;
}

// The emulation is long: inlined, it would be most of the plugin.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 890
#define BLOCKFIT_FP8_INLINE __noinline__
#else
#define BLOCKFIT_FP8_INLINE inline
#endif

__device__ BLOCKFIT_FP8_INLINE Packet<kOctet> EncodeFp8(Floats<kOctet> floats, float scale,
                                                        Fp8Format format) {
  return format == Fp8Format::kE4M3 ? EncodeFp8As<__NV_E4M3>(floats, scale)
                                    : EncodeFp8As<__NV_E5M2>(floats, scale);
}

template <int kCount>
__device__ BLOCKFIT_FP8_INLINE Floats<kCount> DecodeFp8(Packet<kCount> codes, float scale_inv,
                                                        Fp8Format format) {
  Floats<kCount> floats;
#pragma unroll
  for (int i = 0; i < kCount; i += 2) {
    const auto pair = static_cast<__nv_fp8x2_storage_t>(codes.word[i / 4] >> (i % 4 * 8));
    const __half2 halves = format == Fp8Format::kE4M3 ? __nv_cvt_fp8x2_to_halfraw2(pair, __NV_E4M3)
                                                      : __nv_cvt_fp8x2_to_halfraw2(pair, __NV_E5M2);
    floats.value[i] = __low2float(halves) * scale_inv;
    floats.value[i + 1] = __high2float(halves) * scale_inv;
  }
  return floats;
}

#undef BLOCKFIT_FP8_INLINE

template <typename T>
__device__ void LoadTile(const T* values, int64_t count, Octet<T> (&octets)[EncodeTile::kSteps]) {
  const auto tile = OctetsOf(values, count, EncodeTile::First());
#pragma unroll
  for (int step = 0; step < EncodeTile::kSteps; ++step) {
    octets[step] = tile.Load(EncodeTile::Index(step));
  }
}

template <typename T>
__global__ void __launch_bounds__(EncodeTile::kThreads)
    FindAmax(const T* values, int64_t count, float* result) {
  Octet<T> octets[EncodeTile::kSteps];
  LoadTile(values, count, octets);
  float amax = 0;
#pragma unroll
  for (const Octet<T>& octet : octets) amax = FoldAmax(amax, Widen<T>(octet));
  RecordAmax(amax, result);
}

template <typename T>
__global__ void __launch_bounds__(EncodeTile::kThreads)
    CastToFp8(const T* values, int64_t count, Fp8Scaling scaling, Fp8Parts out) {
  Octet<T> octets[EncodeTile::kSteps];
  LoadTile(values, count, octets);
  const Window<kOctet> codes(out.codes, count, EncodeTile::First());
  const float scale = ScaleOf(scaling, out.format);
  float amax = 0;
#pragma unroll
  for (int step = 0; step < EncodeTile::kSteps; ++step) {
    const Floats<kOctet> floats = Widen<T>(octets[step]);
    amax = FoldAmax(amax, floats);
    codes.Store(EncodeTile::Index(step), EncodeFp8(floats, scale, out.format));
  }
  FinishCast(scale, amax, scaling, out.scale_inv);
}

// Cast-transpose gives each CTA a square, and each thread a patch of it that is
// four rows of one octet. Both outputs are written in whole 128-byte lines.
inline constexpr int kSquareSide = 128;
inline constexpr int kPatchRows = 4;
inline constexpr int kPatchesAcross = kSquareSide / kOctet;
inline constexpr int kPatchesDown = kSquareSide / kPatchRows;
inline constexpr int kSquareThreads = kPatchesAcross * kPatchesDown;

// A square's transposed codes, four to a word.
struct TransposedSquare {
  // The swizzle spreads both a warp's writes and its reads over all 32 banks.
  __device__ uint32_t& At(int column, int word) {
    return words[column][word ^ (column / kOctet * 2) ^ (column % 4)];
  }

  uint32_t words[kSquareSide][kPatchesDown];
};

// Byte `column` of each of a patch's rows.
__device__ inline uint32_t PatchColumn(const Packet<kOctet> (&rows)[kPatchRows], int column) {
  const int word = column / 4;
  const uint32_t same_byte_of_both = 0x40 + 0x11 * (column % 4);
  return __byte_perm(__byte_perm(rows[0].word[word], rows[1].word[word], same_byte_of_both),
                     __byte_perm(rows[2].word[word], rows[3].word[word], same_byte_of_both),
                     0x5410);
}

__device__ inline void StoreSquare(TransposedSquare& square, int64_t top, int64_t left,
                                   int64_t columns, const Fp8Parts& out) {
  constexpr int kPacketsDown = kSquareSide / kWidestAccess;
#pragma unroll
  for (int step = 0; step < kSquareSide * kPacketsDown / kSquareThreads; ++step) {
    const int column = (step * kSquareThreads + Thread()) / kPacketsDown;
    const int down = Thread() % kPacketsDown;
    Packet<kWidestAccess> packet;
#pragma unroll
    for (int i = 0; i < decltype(packet)::kWords; ++i) {
      packet.word[i] = square.At(column, down * decltype(packet)::kWords + i);
    }
    if (left + column < columns) {
      const uint8_t* line = out.transposed + (left + column) * out.rows;
      Window<kWidestAccess>(line, out.rows, top / kWidestAccess).Store(down, packet);
    }
  }
}

template <typename T>
__global__ void __launch_bounds__(kSquareThreads)
    CastTransposeToFp8(const T* values, int64_t columns, Fp8Scaling scaling, Fp8Parts out) {
  __shared__ TransposedSquare square;
  const auto across = static_cast<uint32_t>(CeilDiv(columns, kSquareSide));
  const int64_t top = int64_t{blockIdx.x / across} * kSquareSide;
  const int64_t left = int64_t{blockIdx.x % across} * kSquareSide;
  const int patch_x = Thread() % kPatchesAcross;
  const int patch_y = Thread() / kPatchesAcross;
  const int64_t first_row = top + patch_y * kPatchRows;
  const int octet = static_cast<int>(left / kOctet) + patch_x;

  Octet<T> octets[kPatchRows] = {};
#pragma unroll
  for (int i = 0; i < kPatchRows; ++i) {
    const int64_t row = first_row + i;
    if (row < out.rows) {
      octets[i] = OctetsOf(values + row * columns, columns).Load(octet);
    }
  }
  const float scale = ScaleOf(scaling, out.format);
  float amax = 0;
  Packet<kOctet> codes[kPatchRows];
#pragma unroll
  for (int i = 0; i < kPatchRows; ++i) {
    const int64_t row = first_row + i;
    const Floats<kOctet> floats = Widen<T>(octets[i]);
    amax = FoldAmax(amax, floats);
    codes[i] = EncodeFp8(floats, scale, out.format);
    if (row < out.rows) {
      Window<kOctet>(out.codes + row * columns, columns).Store(octet, codes[i]);
    }
  }
#pragma unroll
  for (int i = 0; i < kOctet; ++i) {
    square.At(patch_x * kOctet + i, patch_y) = PatchColumn(codes, i);
  }
  __syncthreads();
  StoreSquare(square, top, left, columns, out);
  FinishCast(scale, amax, scaling, out.scale_inv);
}

template <typename T>
__global__ void __launch_bounds__(DecodeTile::kThreads)
    CastFromFp8(Fp8Parts in, T* values, int64_t count) {
  const Window<kPerVector<T>> codes(in.codes, count, DecodeTile::First());
  const auto out = VectorsOf(values, count, DecodeTile::First());
  Packet<kPerVector<T>> held[DecodeTile::kSteps];
#pragma unroll
  for (int step = 0; step < DecodeTile::kSteps; ++step) {
    held[step] = codes.Load(DecodeTile::Index(step));
  }
  const float scale_inv = *in.scale_inv;
#pragma unroll
  for (int step = 0; step < DecodeTile::kSteps; ++step) {
    out.Store(DecodeTile::Index(step), Narrow<T>(DecodeFp8(held[step], scale_inv, in.format)));
  }
}

}  // namespace blockfit::cuda

#endif  // BLOCKFIT_CUDA_KERNELS_FP8_CUH_
