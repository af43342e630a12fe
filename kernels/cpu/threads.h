// A pool of sleeping threads that help with large jobs.
#pragma once

#include <cstdint>
#include <functional>

namespace kinelens::cpu {

// How many threads a job of about `nanoseconds` on one core is worth. A `limit` of 0 stands for the number of
// cores that this process may use.
int threads_for(double nanoseconds, int limit);

void share_tasks(int64_t tasks, int threads, const std::function<void(int64_t)>& run);

// Calls run(0) to run(tasks - 1), in any order, on the calling thread and up to threads - 1 others.
template <class Run>
void parallel_for(int64_t tasks, int threads, const Run& run) {
  if (threads > 1 && tasks > 1) return share_tasks(tasks, threads, std::cref(run));
  for (int64_t task = 0; task < tasks; ++task) run(task);
}

}  // namespace kinelens::cpu
