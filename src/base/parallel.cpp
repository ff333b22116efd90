#include "base/parallel.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>

#include "base/team.h"
#include "os/os.h"

namespace percepta {

void detail::run_tasks(int threads, int64_t count, TaskThunk thunk, const void* task) {
  std::atomic<int64_t> next = 0;
  std::atomic_flag failed;
  std::exception_ptr failure;
  const auto work = [&](int worker) {
    try {
      for (int64_t index = next++; index < count; index = next++) thunk(task, index, worker);
    } catch (...) {
      next = count;
      if (!failed.test_and_set()) failure = std::current_exception();
    }
  };
  run_on_team(threads, count > 1, std::cref(work));
  if (failure) std::rethrow_exception(failure);
}

int default_thread_count() {
  return os::usable_cores().value_or(std::max<int>(1, std::thread::hardware_concurrency()));
}

}  // namespace percepta
