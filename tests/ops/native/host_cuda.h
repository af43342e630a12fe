// Enough of CUDA to run the kernels' own source on the host: a thread for each CUDA thread, a barrier for
// __syncthreads, and a barrier for each warp behind its shuffles. Blocks run one after another, which is what
// lets a static variable stand for shared memory.
#pragma once

#include <cstdint>
#include <cstring>
#include <functional>

// Small blocks keep the threads few, and let small inputs cross every tile and chunk boundary.
#ifndef KL_MAX_BLOCK_THREADS
#define KL_MAX_BLOCK_THREADS 64
#endif

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(threads)

using cudaError_t = int;

struct dim3 {
  unsigned x, y;
  constexpr dim3(unsigned x = 1, unsigned y = 1) : x(x), y(y) {}
};

inline thread_local dim3 threadIdx, blockIdx, blockDim;

void run_grid_on_host(dim3 blocks, int threads, const std::function<void()>& kernel);
void __syncthreads();
// Waits for the whole warp, and returns the value that each lane passed.
const uint64_t* exchange_in_warp(uint64_t value);

template <class T>
T __shfl_sync(uint32_t, T value, int source) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  std::memcpy(&value, exchange_in_warp(bits) + source, sizeof value);
  return value;
}

template <class T>
T __shfl_xor_sync(uint32_t lanes, T value, int distance) {
  return __shfl_sync(lanes, value, (threadIdx.x % 32) ^ distance);
}

inline uint32_t __ballot_sync(uint32_t, bool flag) {
  const uint64_t* flags = exchange_in_warp(flag);
  uint32_t lanes = 0;
  for (int lane = 0; lane < 32; ++lane) lanes |= uint32_t(flags[lane]) << lane;
  return lanes;
}

inline int __popc(uint32_t bits) { return __builtin_popcount(bits); }
inline int __ffs(uint32_t bits) { return __builtin_ffs(int(bits)); }
inline int32_t atomicOr(int32_t* target, int32_t bits) {
  return __atomic_fetch_or(target, bits, __ATOMIC_RELAXED);
}
