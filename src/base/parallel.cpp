#include "base/parallel.h"

#include <omp.h>
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <fstream>
#include <set>
#include <string>

#include "base/error.h"

namespace percepta {
namespace {

namespace fs = std::filesystem;

/// OpenMP would wait for ever for the team that this thread led in the parent process.
thread_local bool has_come_through_fork = false;
[[maybe_unused]] const int kWatchesForks =
    ::pthread_atfork(nullptr, nullptr, [] { has_come_through_fork = true; });

/// Version 2 has "quota period" in one file, version 1 a file for each. Neither "max" nor -1,
/// their words for no limit, reads as a positive number.
std::optional<int> quota_of(const fs::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  std::ifstream(group / "cpu.max") >> quota >> period;
  std::ifstream(group / "cpu.cfs_quota_us") >> quota;
  std::ifstream(group / "cpu.cfs_period_us") >> period;
  if (quota <= 0 || period <= 0) return std::nullopt;
  // Rounded down: a thread that the kernel throttles makes all the others wait.
  return static_cast<int>(std::clamp<int64_t>(quota / period, 1, 1 << 16));
}

/// Hyperthreads share their core's FMA units, which one thread already fills.
int usable_cores() {
#ifdef __linux__
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    std::set<std::string> cores;
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (!CPU_ISSET(cpu, &allowed)) continue;
      std::string siblings = std::to_string(cpu);
      std::ifstream(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings", cpu)) >>
          siblings;
      cores.insert(siblings);
    }
    return static_cast<int>(cores.size());
  }
#endif
  return omp_get_num_procs();
}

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

std::optional<int> cpu_quota(const fs::path& root) {
  std::optional<int> tightest;
  const auto consider = [&](const fs::path& group) {
    if (const auto quota = quota_of(group)) tightest = std::min(*quota, tightest.value_or(*quota));
  };
  std::ifstream groups(root / "proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string path;
  while (std::getline(groups, number, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, path)) {
    // Version 2 lists no controllers. Version 1's shared folders always have a link named cpu.
    if (!controllers.empty() && fmt::format(",{},", controllers).find(",cpu,") == std::string::npos)
      continue;
    // Every ancestor limits its children, and a container sees its own group as the root.
    fs::path group = root / "sys/fs/cgroup" / (controllers.empty() ? "" : "cpu");
    consider(group);
    for (const fs::path& part : fs::path(path).relative_path()) consider(group /= part);
  }
  return tightest;
}

int default_thread_count() {
  const int cores = usable_cores();
  return std::min(cores, cpu_quota().value_or(cores));
}

}  // namespace percepta
