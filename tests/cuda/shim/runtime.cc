// The calls of the CUDA runtime that the plugin makes, over the heap. An allocation has exactly
// the size that was asked for, so AddressSanitizer sees a kernel step outside it.

#include <cuda_runtime_api.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <new>

#include "quant/base/rounding.h"
#include "tests/cuda/shim/shim.h"

namespace blockfit::shim {

Machine& TheMachine() {
  static Machine machine;
  return machine;
}

}  // namespace blockfit::shim

namespace {

using blockfit::shim::CallFails;
using blockfit::shim::TheMachine;

constexpr std::align_val_t kAlignment{256};
constexpr int kUninitialized = 0xCD;

std::map<void*, int64_t> rounded_sizes;

template <typename Function>
cudaError_t UnlessFailing(Function function) {
  if (CallFails()) return cudaErrorUnknown;
  function();
  return cudaSuccess;
}

cudaError_t Succeed() { return CallFails() ? cudaErrorUnknown : cudaSuccess; }

size_t FreeBytes() {
  return TheMachine().total_bytes - TheMachine().context_bytes - TheMachine().allocated_bytes;
}

}  // namespace

struct CUevent_st {
  std::chrono::steady_clock::time_point time;
};

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorMemoryAllocation ? "out of memory" : "the shim's error";
}

cudaError_t cudaGetDevice(int* index) {
  return UnlessFailing([&] { *index = 0; });
}

cudaError_t cudaSetDevice(int /*index*/) { return Succeed(); }

cudaError_t cudaDeviceSynchronize() { return Succeed(); }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*index*/) {
  return UnlessFailing([&] {
    *properties = {.name = "CPU shim"};
    properties->major = TheMachine().compute_major;
    properties->minor = TheMachine().compute_minor;
  });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return UnlessFailing([&] {
    *free = FreeBytes();
    *total = TheMachine().total_bytes;
  });
}

cudaError_t cudaMalloc(void** data, size_t bytes) {
  if (bytes > FreeBytes()) return cudaErrorMemoryAllocation;
  return UnlessFailing([&] {
    *data = std::memset(::operator new(bytes, kAlignment), kUninitialized, bytes);
    rounded_sizes[*data] = blockfit::RoundUp(bytes, TheMachine().granule);
    TheMachine().allocated_bytes += rounded_sizes[*data];
    ++TheMachine().allocations;
    ++TheMachine().live_objects;
  });
}

cudaError_t cudaFree(void* data) {
  TheMachine().allocated_bytes -= rounded_sizes.extract(data).mapped();
  --TheMachine().live_objects;
  ::operator delete(data, kAlignment);
  return Succeed();
}

cudaError_t cudaMemsetAsync(void* data, int value, size_t bytes, cudaStream_t /*stream*/) {
  return UnlessFailing([&] { std::memset(data, value, bytes); });
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/) {
  return UnlessFailing([&] { std::memcpy(to, from, bytes); });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return UnlessFailing([&] {
    *event = new CUevent_st;
    ++TheMachine().live_objects;
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  --TheMachine().live_objects;
  return Succeed();
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t /*stream*/) {
  return UnlessFailing([&] { event->time = std::chrono::steady_clock::now(); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t /*event*/) { return Succeed(); }

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t stop) {
  return UnlessFailing([&] {
    *milliseconds = std::chrono::duration<float, std::milli>(stop->time - start->time).count();
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
