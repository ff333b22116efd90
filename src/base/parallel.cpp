#include "base/parallel.h"

#include <omp.h>

#include <atomic>
#include <exception>

#include "os/os.h"

namespace percepta {
namespace {

/// OpenMP would wait for ever for the team that this thread led in the parent process.
thread_local bool has_come_through_fork = false;
[[maybe_unused]] const bool kWatchesForks =
    (os::call_after_fork([] { has_come_through_fork = true; }), true);

}  // namespace

void detail::run_tasks(int threads, int64_t count, TaskThunk thunk, const void* task) {
  std::atomic<int64_t> next = 0;
  std::atomic_flag failed;
  std::exception_ptr failure;
  // The team keeps its size when there are few tasks, since resizing it restarts threads.
#pragma omp parallel num_threads(threads) if (count > 1 && !has_come_through_fork)
  try {
    const int worker = omp_get_thread_num();
    for (int64_t index = next++; index < count; index = next++) thunk(task, index, worker);
  } catch (...) {
    next = count;
    if (!failed.test_and_set()) failure = std::current_exception();
  }
  if (failure) std::rethrow_exception(failure);
}

int default_thread_count() { return os::usable_cores().value_or(omp_get_num_procs()); }

}  // namespace percepta
