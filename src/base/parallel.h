#pragma once

#include <cstdint>

namespace percepta {

namespace detail {
using TaskThunk = void (*)(const void* task, int64_t index, int worker);
void run_tasks(int threads, int64_t count, TaskThunk thunk, const void* task);
}  // namespace detail

/// Calls `task(index, worker)` for each index below `count`, with `worker` below `threads`.
/// Tasks are handed out in order as workers come free, so a core that the system slows down holds
/// nobody up. The first exception ends the loop and is rethrown.
template <class Task>
void parallel_for(int threads, int64_t count, const Task& task) {
  const auto thunk = [](const void* erased, int64_t index, int worker) {
    (*static_cast<const Task*>(erased))(index, worker);
  };
  detail::run_tasks(threads, count, thunk, &task);
}

/// How much of the work that is `left` the next task should take, where small tasks are dearer than
/// large ones. Tasks then shrink towards a loop's end, and the threads end together, slow ones too.
constexpr int64_t next_share(int64_t left, int threads) {
  return threads == 1 ? left : 4 * left / (5 * int64_t{threads});
}

/// One thread for each physical core that this process may use, within its container's quota.
int default_thread_count();

}  // namespace percepta
