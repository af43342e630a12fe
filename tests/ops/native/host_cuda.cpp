#include "host_cuda.h"

#include <pthread.h>

#include <stdexcept>
#include <thread>

#include "cuda/kernels.h"

namespace {

constexpr int kWarp = 32, kWarps = KL_MAX_BLOCK_THREADS / kWarp;

class Barrier {
 public:
  explicit Barrier(int threads) { pthread_barrier_init(&barrier_, nullptr, threads); }
  ~Barrier() { pthread_barrier_destroy(&barrier_); }
  void wait() { pthread_barrier_wait(&barrier_); }

 private:
  pthread_barrier_t barrier_;
};

struct Warp {
  Barrier barrier{kWarp};
  uint64_t
      values[2][kWarp];  // alternating, so that a fast lane cannot overwrite what a slow one has yet to read
  int turns[kWarp] = {};
};

// The threads of one block. They are kept between launches, because starting one is slow under sanitizers.
class Block {
 public:
  explicit Block(int threads) : sync(threads), block_end_(threads), gate_(threads + 1) {
    for (int thread = 0; thread < threads; ++thread) std::thread([=] { serve(thread, threads); }).detach();
  }

  void run_grid(dim3 blocks, const std::function<void()>& kernel) {
    blocks_ = blocks, kernel_ = &kernel;
    gate_.wait();
    gate_.wait();
  }

  static thread_local Block* current;
  Barrier sync;
  Warp warps[kWarps];

 private:
  void serve(int thread, int threads) {
    current = this, threadIdx = dim3(thread, 0), blockDim = dim3(threads);
    for (;;) {
      gate_.wait();
      // Backwards, since a kernel must not count on the order of its blocks.
      for (unsigned block = blocks_.x * blocks_.y; block-- > 0;) {
        blockIdx = dim3(block % blocks_.x, block / blocks_.x);
        (*kernel_)();
        block_end_.wait();
      }
      gate_.wait();
    }
  }

  Barrier block_end_, gate_;
  dim3 blocks_;
  const std::function<void()>* kernel_ = nullptr;
};

thread_local Block* Block::current = nullptr;

}  // namespace

void run_grid_on_host(dim3 blocks, int threads, const std::function<void()>& kernel) {
  if (blocks.x == 0 || blocks.y == 0 || blocks.y > 65535 || threads <= 0 || threads % kWarp ||
      threads > KL_MAX_BLOCK_THREADS) {
    throw std::logic_error("a GPU would refuse this launch");
  }
  static Block* by_size[kWarps + 1];
  Block*& block = by_size[threads / kWarp];
  if (!block) block = new Block(threads);
  block->run_grid(blocks, kernel);
}

void __syncthreads() { Block::current->sync.wait(); }

const uint64_t* exchange_in_warp(uint64_t value) {
  Warp& warp = Block::current->warps[threadIdx.x / kWarp];
  uint64_t* values = warp.values[warp.turns[threadIdx.x % kWarp] ^= 1];
  values[threadIdx.x % kWarp] = value;
  warp.barrier.wait();
  return values;
}

namespace kinelens::cuda {

Queue::Queue(Context& context, Device) : context_(context) {}
Queue::~Queue() = default;
void Queue::download(void* to, const void* from, size_t bytes) const { std::memcpy(to, from, bytes); }

}  // namespace kinelens::cuda
