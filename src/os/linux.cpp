#include "os/linux.h"

#include <malloc.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <string>

#include "os/child.h"
#include "os/os.h"

namespace percepta::os {
namespace {

namespace fs = std::filesystem;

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
int allowed_cores() {
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) != 0)
    return static_cast<int>(::sysconf(_SC_NPROCESSORS_ONLN));
  std::set<std::string> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    std::string siblings = std::to_string(cpu);
    std::ifstream("/sys/devices/system/cpu/cpu" + siblings + "/topology/thread_siblings") >>
        siblings;
    cores.insert(siblings);
  }
  return static_cast<int>(cores.size());
}

}  // namespace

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
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos)
      continue;
    // Every ancestor limits its children, and a container sees its own group as the root.
    fs::path group = root / "sys/fs/cgroup" / (controllers.empty() ? "" : "cpu");
    consider(group);
    for (const fs::path& part : fs::path(path).relative_path()) consider(group /= part);
  }
  return tightest;
}

std::optional<int> usable_cores() {
  const int cores = allowed_cores();
  return std::min(cores, cpu_quota().value_or(cores));
}

/// Linux grants it, unless a signal stack is too small to save the tiles on.
bool request_amx() {
#ifdef __x86_64__
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  return ::syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}

ArmFeatures arm_features() {
#ifdef __aarch64__
  // The kernel's numbers, since the headers of glibc 2.28 lack the last two.
  constexpr uint64_t kDotProduct = 1U << 20U;
  constexpr uint64_t kI8mmAndBf16 = 1U << 13U | 1U << 14U;
  return {(::getauxval(AT_HWCAP) & kDotProduct) != 0,
          (::getauxval(AT_HWCAP2) & kI8mmAndBf16) == kI8mmAndBf16};
#else
  return {};
#endif
}

/// The link still leads to the running program after an upgrade has replaced its file.
fs::path own_program() { return "/proc/self/exe"; }

void return_free_memory() {
#ifdef __GLIBC__
  // glibc would raise this threshold to the largest block that it has seen freed.
  ::mallopt(M_MMAP_THRESHOLD, 1 << 20);
  ::malloc_trim(0);
#endif
}

int64_t peak_resident_bytes() {
  // getrusage would count what the parent held before this program replaced it.
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  int64_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024;
}

}  // namespace percepta::os
