// NF4's codes, in one pass over the weights. nf4_absmax.cuh writes the rest of the format.

#ifndef BLOCKFIT_CUDA_KERNELS_NF4_CUH_
#define BLOCKFIT_CUDA_KERNELS_NF4_CUH_

#include <algorithm>
#include <array>
#include <cstdint>

#include "cuda/kernels/nf4_absmax.cuh"
#include "cuda/kernels/threads.cuh"
#include "cuda/kernels/values.cuh"
#include "cuda/kernels/window.cuh"
#include "cuda/parts.h"
#include "quant/cpu/rules.h"
#include "quant/layout/blockwise.h"
#include "quant/layout/code_tables.h"

namespace blockfit::cuda {

// A search of the 15 midpoints would outlast the memory traffic, so a code takes one look-up.
//
// The scaled value becomes an integer with 28 fractional bits. That is exact from 1/32 up, and no
// midpoint is nearer to zero. Its top byte names a bin 1/16 wide, which holds at most one midpoint.
// The bin's entry is such that value + entry has the code in its top nibble: it carries into that
// nibble exactly when the value is above the midpoint.
inline constexpr int kFractionBits = 28;
inline constexpr int kBinShift = 24;
inline constexpr int kBins = 64;  // [-2, 2), in two's complement.
inline constexpr float kFixedOne = 1 << kFractionBits;

constexpr std::array<uint32_t, kBins> MakeNf4Bins() {
  std::array<uint32_t, kBins> entries{};
  for (int bin = -kBins / 2; bin < kBins / 2; ++bin) {
    const int64_t start = int64_t{bin} * (1 << kBinShift);
    int64_t code = 0;
    int64_t last = start + (1 << kBinShift);  // The largest value that gets `code`.
    for (const float midpoint : kNf4Midpoints) {
      const auto fixed = static_cast<int64_t>(midpoint * kFixedOne);
      if (fixed < start) {
        ++code;
      } else {
        last = std::min(last, fixed);
      }
    }
    entries[bin & (kBins - 1)] = static_cast<uint32_t>(((code + 1) << kFractionBits) - 1 - last);
  }
  return entries;
}

__device__ constexpr std::array<uint32_t, kBins> kDeviceNf4Bins = MakeNf4Bins();
__device__ constexpr std::array<float, 15> kDeviceNf4Midpoints = kNf4Midpoints;

// Where value `i` of an octet lies in its word: first the high nibble.
__device__ constexpr int NibbleShift(int i) { return (i ^ 1) * 4; }

__device__ inline uint32_t EncodeNf4(const Floats<kOctet>& floats, float fixed_scale,
                                     const uint32_t (&bins)[kBins]) {
  uint32_t word = 0;
#pragma unroll
  for (int nibble = kOctet - 1; nibble >= 0; --nibble) {
    const auto fixed =
        static_cast<uint32_t>(__float2int_rz(floats.value[nibble ^ 1] * fixed_scale));
    word = __funnelshift_l(fixed + bins[(fixed >> kBinShift) % kBins], word, 4);
  }
  return word;
}

// For a block of zeros, or of values so small that the fixed-point scale overflows.
template <typename T>
__device__ __noinline__ uint32_t EncodeNf4BySearch(Octet<T> octet, float scale) {
  const Floats<kOctet> floats = Widen<T>(octet);
  uint32_t word = 0;
#pragma unroll
  for (int i = 0; i < kOctet; ++i) {
    const int code = Nf4Code(floats.value[i] * scale, kDeviceNf4Midpoints.data());
    word |= static_cast<uint32_t>(code) << NibbleShift(i);
  }
  return word;
}

template <typename T, int kRun>
__device__ Packet<4 * kRun> EncodeNf4Run(const Octet<T> (&run)[kRun], float scale,
                                         const uint32_t (&bins)[kBins]) {
  Packet<4 * kRun> codes;
  if (const float fixed_scale = scale * kFixedOne; fixed_scale <= FLT_MAX) {
#pragma unroll
    for (int i = 0; i < kRun; ++i) codes.word[i] = EncodeNf4(Widen<T>(run[i]), fixed_scale, bins);
  } else {
#pragma unroll
    for (int i = 0; i < kRun; ++i) codes.word[i] = EncodeNf4BySearch<T>(run[i], scale);
  }
  return codes;
}

inline constexpr int kGroupThreads = 512;
inline constexpr int kRunBytes = 32;
inline constexpr int64_t kPrefetchBytes = 8 << 20;  // Well inside the L2 cache.

// While a CTA computes, it has no load in flight. This keeps the bus busy meanwhile.
template <typename T>
__device__ void PrefetchLaterGroup(const T* values, int64_t count) {
  constexpr int64_t kGroupsAhead = kPrefetchBytes / (kGroupValues * sizeof(T));
  constexpr int kPerLine = kCacheLineBytes / sizeof(T);
  for (int i = Thread() * kPerLine; i < kGroupValues; i += kGroupThreads * kPerLine) {
    const int64_t index = (blockIdx.x + kGroupsAhead) * kGroupValues + i;
    if (index < count) PrefetchToL2(values + index);
  }
}

// One CTA a group. In each step a thread takes a run of neighbouring octets, and shares a block
// with the next few lanes.
template <typename T>
__global__ void __launch_bounds__(kGroupThreads, 1)
    // NOLINTNEXTLINE(readability-non-const-parameter): a Window writes the codes.
    QuantizeNf4Values(const T* values, int64_t count, uint8_t* codes, Nf4Scratch scratch) {
  constexpr int kRun = kRunBytes / kOctetBytes<T>;
  constexpr int kRunsPerBlock = kFourBitBlockSize / kOctet / kRun;
  using Group = Tile<kGroupThreads, kNestedBlockSize * kRunsPerBlock / kGroupThreads>;
  __shared__ uint32_t bins[kBins];
  __shared__ float absmax[kNestedBlockSize];

  const uint32_t bin = kDeviceNf4Bins[Thread() % kBins];
  const auto in = OctetsOf(values, count, Group::First() * kRun);
  Octet<T> runs[Group::kSteps][kRun];
#pragma unroll
  for (int step = 0; step < Group::kSteps; ++step) {
#pragma unroll
    for (int i = 0; i < kRun; ++i) runs[step][i] = in.Load(Group::Index(step) * kRun + i);
  }
  PrefetchLaterGroup(values, count);
  LetNextKernelStart();
  if (Thread() < kBins) bins[Thread()] = bin;
  __syncthreads();

  const Window<4 * kRun> out(codes, FourBitLayout{.elements = count}.code_bytes(), Group::First());
#pragma unroll
  for (int step = 0; step < Group::kSteps; ++step) {
    uint32_t bits = AbsmaxBits<T>(runs[step]);
#pragma unroll
    for (int distance = 1; distance < kRunsPerBlock; distance *= 2) {
      bits = max(bits, __shfl_xor_sync(kAllLanes, bits, distance));
    }
    if (Lane() % kRunsPerBlock == 0) absmax[Group::Index(step) / kRunsPerBlock] = FloatOfBits(bits);
    out.Store(Group::Index(step), EncodeNf4Run<T>(runs[step], 1 / FloatOfBits(bits), bins));
  }
  __syncthreads();

  if (Thread() < kNestedBlockSize) {
    scratch.absmax[int64_t{blockIdx.x} * kNestedBlockSize + Thread()] = absmax[Thread()];
  }
  if (Warp() == 0) {
    const double sum = WarpTreeSum(absmax);
    if (Lane() == 0) scratch.group_sums[blockIdx.x] = sum;
  }
}

// Each lane holds one entry of the table, so a look-up is a shuffle and no barrier is needed.
template <typename T>
__global__ void __launch_bounds__(DecodeTile::kThreads)
    DequantizeNf4(Nf4Parts in, T* values, int64_t count) {
  constexpr int kTileValues = DecodeTile::kPackets * kPerVector<T>;
  constexpr int kVectorsPerWord = kOctet / kPerVector<T>;
  constexpr int kVectorsPerBlock = kFourBitBlockSize / kPerVector<T>;
  static_assert(kGroupValues % kTileValues == 0, "A tile lies in one group.");

  const Window<4> codes(in.codes, FourBitLayout{.elements = count}.code_bytes(),
                        DecodeTile::First() / kVectorsPerWord);
  const uint8_t* absmax_codes = in.absmax + DecodeTile::First() / kVectorsPerBlock;
  const auto out = VectorsOf(values, count, DecodeTile::First());
  uint32_t words[DecodeTile::kSteps];
  uint8_t absmax_code[DecodeTile::kSteps];
#pragma unroll
  for (int step = 0; step < DecodeTile::kSteps; ++step) {
    const int vector = DecodeTile::Index(step);
    absmax_code[step] = out.Reaches(vector) ? absmax_codes[vector / kVectorsPerBlock] : 0;
    words[step] = codes.Load(vector / kVectorsPerWord).word[0];
  }
  const float entry = in.table[Lane() % kNf4Table.size()];
  const float nested_absmax = in.nested_absmax[blockIdx.x / (kGroupValues / kTileValues)];
  const float offset = *in.offset;

#pragma unroll
  for (int step = 0; step < DecodeTile::kSteps; ++step) {
    const float absmax =
        NestedAbsmax(__ldg(in.nested_map + absmax_code[step]), nested_absmax, offset);
    const uint32_t word = words[step] >> (Lane() % kVectorsPerWord * 4 * kPerVector<T>);
    Floats<kPerVector<T>> floats;
#pragma unroll
    for (int i = 0; i < kPerVector<T>; ++i) {
      // A shuffle reads five bits of the lane's number, and the table repeats after four.
      floats.value[i] =
          __shfl_sync(kAllLanes, entry, static_cast<int>(word >> NibbleShift(i))) * absmax;
    }
    out.Store(DecodeTile::Index(step), Narrow<T>(floats));
  }
}

}  // namespace blockfit::cuda

#endif  // BLOCKFIT_CUDA_KERNELS_NF4_CUH_
