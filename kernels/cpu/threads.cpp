#include "cpu/threads.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>

namespace kinelens::cpu {
namespace {

// Waking a thread takes tens of microseconds, so each must have more than that to do.
constexpr double kNanosecondsPerThread = 60e3;

int usable_cores() {
#ifdef __linux__
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
#endif
  return std::max(1, int(std::thread::hardware_concurrency()));
}

class Batch {
 public:
  Batch(int64_t tasks, const std::function<void(int64_t)>& run) : tasks_(tasks), run_(run) {}

  void work() noexcept {
    try {
      for (int64_t task = next_++; task < tasks_; task = next_++) run_(task);
    } catch (...) {
      next_ = tasks_;
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
  }

  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  const int64_t tasks_;
  const std::function<void(int64_t)>& run_;
  std::atomic<int64_t> next_{0};
  std::atomic<bool> failed_{false};
  std::exception_ptr error_;
};

class Pool {
 public:
  // Returns when the batch is done. If another caller has the pool, this one works alone.
  void run(Batch& batch, int helpers) {
    std::unique_lock lock(mutex_);
    if (batch_) {
      lock.unlock();
      return batch.work();
    }
    grow(helpers);
    batch_ = &batch;
    open_places_ = helpers;
    lock.unlock();
    wake_.notify_one();
    batch.work();

    lock.lock();
    open_places_ = 0;  // a helper that has not woken yet is not waited for
    lock.unlock();
    // Helpers are on their last task, which is usually shorter than going to sleep and waking.
    for (int spin = 0; spin < 200 && working_ > 0; ++spin) std::this_thread::yield();
    lock.lock();
    done_.wait(lock, [&] { return working_ == 0; });
    batch_ = nullptr;
  }

 private:
  void grow(int helpers) {
    try {
      for (; started_ < helpers; ++started_) std::thread([this] { serve(); }).detach();
    } catch (const std::system_error&) {
      // The process may have no more threads. Those it has do the same work.
    }
  }

  void serve() {
    std::unique_lock lock(mutex_);
    for (;;) {
      wake_.wait(lock, [&] { return open_places_ > 0; });
      const bool more_wanted = --open_places_ > 0;
      ++working_;
      Batch* batch = batch_;
      lock.unlock();
      // Helpers wake each other, which lets the caller start work at once.
      for (int i = 0; more_wanted && i < 3; ++i) wake_.notify_one();
      batch->work();
      lock.lock();
      if (--working_ == 0) done_.notify_one();
    }
  }

  std::mutex mutex_;
  std::condition_variable wake_, done_;
  Batch* batch_ = nullptr;
  int started_ = 0, open_places_ = 0;
  std::atomic<int> working_{0};
};

// Never destroyed, since its threads sleep until the process ends. A forked child has none of them, and may
// have inherited a held lock, so it gets a new pool.
Pool& shared_pool() {
  static Pool* pool = [] {
    pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
    return new Pool;
  }();
  return *pool;
}

}  // namespace

int threads_for(double nanoseconds, int limit) {
  const double worthwhile = nanoseconds / kNanosecondsPerThread;
  if (worthwhile < 2) return 1;
  return int(std::min<double>(worthwhile, limit > 0 ? limit : usable_cores()));
}

void share_tasks(int64_t tasks, int threads, const std::function<void(int64_t)>& run) {
  Batch batch(tasks, run);
  shared_pool().run(batch, int(std::min<int64_t>(threads, tasks)) - 1);
  batch.rethrow();
}

}  // namespace kinelens::cpu
