#include "base/team.h"

#include <omp.h>

#include "os/os.h"

namespace percepta {
namespace {

/// OpenMP would wait for ever for the team that this thread led in the parent process.
thread_local bool has_come_through_fork = false;
[[maybe_unused]] const bool kWatchesForks =
    (os::call_after_fork([] { has_come_through_fork = true; }), true);

}  // namespace

void run_on_team(int threads, bool is_worth_threads, const std::function<void(int)>& work) {
  // The team keeps its size when there are few tasks, since resizing it restarts threads.
#pragma omp parallel num_threads(threads) if (is_worth_threads && !has_come_through_fork)
  work(omp_get_thread_num());
}

}  // namespace percepta
