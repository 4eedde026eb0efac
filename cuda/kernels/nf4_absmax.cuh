// NF4's second kernel, over 1/64 as many values as the first: it takes the mean of the blocks'
// absmax, and stores their distances from it in blockwise 8-bit form. A group is the 256 blocks
// that share a nested absmax.

#ifndef BLOCKFIT_CUDA_KERNELS_NF4_ABSMAX_CUH_
#define BLOCKFIT_CUDA_KERNELS_NF4_ABSMAX_CUH_

#include <array>
#include <bit>
#include <cstdint>

#include "cuda/kernels/threads.cuh"
#include "cuda/kernels/values.cuh"
#include "cuda/kernels/window.cuh"
#include "cuda/parts.h"
#include "quant/cpu/rules.h"
#include "quant/layout/blockwise.h"
#include "quant/layout/code_tables.h"

namespace blockfit::cuda {

inline constexpr int kGroupValues = kFourBitBlockSize * kNestedBlockSize;
inline constexpr int kAbsmaxThreads = 512;
inline constexpr int kGroupsPerCta = kAbsmaxThreads / kWarpSize;
inline constexpr int kMapSize = kDynamicMap.size();

// What the first kernel leaves. See Nf4ScratchBytes.
struct Nf4Scratch {
  float* absmax;  // Padded with zeros to whole groups.
  double* group_sums;
};

// DynamicCode of rules.h as a binary tree, stored level by level so that a warp's look-ups seldom
// share a bank. Node n has children 2n and 2n + 1, and larger values take the second.
constexpr std::array<float, kMapSize> MakeDynamicTree() {
  constexpr auto kMidpoints = Midpoints(kDynamicMap);
  std::array<float, kMapSize> tree{};
  for (uint32_t node = 1; node < kMapSize; ++node) {
    const uint32_t level_size = std::bit_floor(node);
    const uint32_t upper_code = (2 * (node - level_size) + 1) * (kMapSize / 2 / level_size);
    const float midpoint = kMidpoints[upper_code - 1];
    // A tie goes to the even code. Where that is the upper one, compare with the float just below.
    const auto below = std::bit_cast<float>(std::bit_cast<int>(midpoint) + (midpoint > 0 ? -1 : 1));
    tree[node] = upper_code % 2 == 0 ? below : midpoint;
  }
  return tree;
}

__device__ constexpr std::array<float, kMapSize> kDeviceDynamicTree = MakeDynamicTree();
__device__ constexpr std::array<float, kMapSize> kDeviceDynamicMap = kDynamicMap;
__device__ constexpr std::array<float, 16> kDeviceNf4Table = kNf4Table;

// Every CTA derives the offset for itself, which is quicker than a third launch.
__device__ inline float CtaNestedOffset(const double* group_sums, int groups, int64_t blocks) {
  constexpr int kInFlight = 16;
  __shared__ double lanes[kNestedBlockSize];
  __shared__ float offset;
  if (Thread() < kNestedBlockSize) {
    double sum = 0;
#pragma unroll 1
    for (int first = Thread(); first < groups; first += kInFlight * kNestedBlockSize) {
      double sums[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const int group = first + i * kNestedBlockSize;
        sums[i] = group < groups ? group_sums[group] : 0;
      }
#pragma unroll
      for (const double next : sums) sum += next;
    }
    lanes[Thread()] = sum;
  }
  __syncthreads();
  if (Warp() == 0) {
    const double sum = WarpTreeSum(lanes);
    if (Lane() == 0) offset = NestedOffset(sum, blocks);
  }
  __syncthreads();
  return offset;
}

// Quantizes one group, by one warp. Each lane brings an octet of its absmax.
__device__ inline void QuantizeGroup(const Octet<float>& absmax, int64_t group, int64_t blocks,
                                     float offset, const float (&tree)[kMapSize],
                                     const Nf4Parts& out) {
  const auto present = static_cast<int>(
      min(blocks - group * kNestedBlockSize, int64_t{kNestedBlockSize}) - Lane() * kOctet);
  Floats<kOctet> centered = Widen<float>(absmax);
  float largest = 0;
#pragma unroll
  for (int i = 0; i < kOctet; ++i) {
    centered.value[i] -= offset;
    if (i < present) largest = FoldAbsmax(largest, centered.value[i]);
  }
  largest = FloatOfBits(__reduce_max_sync(kAllLanes, BitsOfFloat(largest)));
  if (Lane() == 0) out.nested_absmax[group] = largest;

  const float scale = 1 / largest;
  Packet<kOctet> codes{};
#pragma unroll
  for (int i = 0; i < kOctet; ++i) {
    uint32_t node = 1;
#pragma unroll
    for (int level = 1; level < kMapSize; level *= 2) {
      node = 2 * node + (centered.value[i] * scale > tree[node] ? 1 : 0);
    }
    codes.word[i / 4] = AppendByte(codes.word[i / 4], node);
  }
  Window<kOctet>(out.absmax, blocks, group * kWarpSize).Store(Lane(), codes);
}

// Writes every part but the codes. Any number of CTAs will do.
static __global__ void __launch_bounds__(kAbsmaxThreads)
    QuantizeNf4Absmax(int64_t count, Nf4Scratch scratch, Nf4Parts out) {
  __shared__ float tree[kMapSize];
  if (Thread() < kMapSize) tree[Thread()] = kDeviceDynamicTree[Thread()];
  if (blockIdx.x == 0) {
    if (Thread() < std::ssize(kDeviceNf4Table)) out.table[Thread()] = kDeviceNf4Table[Thread()];
    if (Thread() < kMapSize) out.nested_map[Thread()] = kDeviceDynamicMap[Thread()];
  }
  const FourBitLayout layout{.elements = count};
  const auto groups = static_cast<int>(layout.nested_blocks());
  const auto load = [&](int64_t group) {
    const auto* octets = reinterpret_cast<const Octet<float>*>(scratch.absmax);
    return group < groups ? octets[group * kWarpSize + Lane()] : Octet<float>{};
  };
  AwaitPreviousKernel();
  int64_t group = blockIdx.x * kGroupsPerCta + Warp();
  Octet<float> next = load(group);
  const float offset = CtaNestedOffset(scratch.group_sums, groups, layout.blocks());
  for (const int64_t stride = gridDim.x * kGroupsPerCta; group < groups; group += stride) {
    const Octet<float> absmax = next;
    next = load(group + stride);
    QuantizeGroup(absmax, group, layout.blocks(), offset, tree, out);
  }

  if (blockIdx.x == 0 && Thread() == 0) *out.offset = offset;
}

}  // namespace blockfit::cuda

#endif  // BLOCKFIT_CUDA_KERNELS_NF4_ABSMAX_CUH_
