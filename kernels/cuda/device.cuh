// Launching, and the few collective operations that the kernels use. Without nvcc, the host's stand-ins for
// CUDA's built-ins must be included first: the tests run these kernels that way.
#pragma once

#include "core/portable.h"
#include "cuda/kernels.h"

#ifndef KL_MAX_BLOCK_THREADS
#define KL_MAX_BLOCK_THREADS 1024
#endif

namespace kinelens::cuda {

constexpr int kWarp = 32;
constexpr int kLargeBlock = KL_MAX_BLOCK_THREADS;
constexpr int kBlock = kLargeBlock < 256 ? kLargeBlock : 256;
constexpr uint32_t kAllLanes = 0xffffffff;

// Throws if the status is an error.
void check(cudaError_t status);

template <class... Parameters, class... Arguments>
void launch(const Queue& queue, void (*kernel)(Parameters...), dim3 blocks, int threads,
            const Arguments&... arguments) {
#ifdef __CUDACC__
  kernel<<<blocks, threads, 0, static_cast<cudaStream_t>(queue.stream())>>>(arguments...);
  check(cudaGetLastError());
#else
  (void)queue;
  run_grid_on_host(blocks, threads, [&] { kernel(arguments...); });
#endif
}

// Lays several arrays out in one allocation. lay_out(arena) is called twice: to measure, then to place.
class Arena {
 public:
  template <class LayOut>
  static void allocate(const Queue& queue, LayOut lay_out) {
    Arena measure(0);
    lay_out(measure);
    Arena place(reinterpret_cast<uintptr_t>(queue.scratch(measure.next_)));
    lay_out(place);
  }

  template <class T>
  void take(T*& array, size_t count) {
    array = reinterpret_cast<T*>(next_);
    next_ += divide_up<size_t>(count * sizeof(T), 256) * 256;
  }

 private:
  explicit Arena(uintptr_t base) : next_(base) {}
  uintptr_t next_;
};

__device__ inline int lane() { return threadIdx.x % kWarp; }
__device__ inline int warp() { return threadIdx.x / kWarp; }
__device__ inline int32_t grid_thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Every lane of the warp must call the functions below.

__device__ inline uint32_t ballot(bool flag) { return __ballot_sync(kAllLanes, flag); }

// Calls visit(lane) in all lanes, for each lane whose flag is set.
template <class Visit>
__device__ void for_each_flagged_lane(bool flag, Visit visit) {
  for (uint32_t lanes = ballot(flag); lanes; lanes &= lanes - 1) visit(__ffs(lanes) - 1);
}

template <class T, class Combine>
__device__ T warp_reduce(T value, Combine combine) {
  KL_UNROLL
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

template <class T>
__device__ T warp_max(T value) {
  return warp_reduce(value, [](T a, T b) { return larger(a, b); });
}

template <class T>
__device__ T warp_min(T value) {
  return warp_reduce(value, [](T a, T b) { return smaller(a, b); });
}

template <class T>
__device__ T warp_sum(T value) {
  return warp_reduce(value, [](T a, T b) { return a + b; });
}

// Gives the block's flagged threads consecutive places from `length` on, and adds their number to it.
// Every thread of the block must call it.
__device__ inline int32_t append_place(bool flag, int32_t& length) {
  __shared__ uint32_t flags[kLargeBlock / kWarp];
  const uint32_t own = ballot(flag);
  if (lane() == 0) flags[warp()] = own;
  __syncthreads();
  int32_t place = length + __popc(own & ((1u << lane()) - 1));
  for (int other = 0; other < int(blockDim.x) / kWarp; ++other) {
    const int32_t count = __popc(flags[other]);
    if (other < warp()) place += count;
    length += count;
  }
  __syncthreads();
  return place;
}

}  // namespace kinelens::cuda
