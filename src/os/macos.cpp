#include <mach-o/dyld.h>
#include <sys/resource.h>
#include <sys/sysctl.h>

#include <array>
#include <climits>

#include "os/child.h"
#include "os/os.h"

namespace percepta::os {
namespace {

/// 0 if the system has no such figure.
int figure_of(const char* name) {
  int value = 0;
  size_t size = sizeof value;
  return ::sysctlbyname(name, &value, &size, nullptr, 0) == 0 ? value : 0;
}

}  // namespace

std::optional<int> usable_cores() {
  const int cores = figure_of("hw.physicalcpu");
  return cores > 0 ? std::optional(cores) : std::nullopt;
}

bool request_amx() { return false; }

ArmFeatures arm_features() {
  return {true, figure_of("hw.optional.arm.FEAT_I8MM") != 0 &&
                    figure_of("hw.optional.arm.FEAT_BF16") != 0};
}

std::filesystem::path own_program() {
  std::array<char, PATH_MAX> path{};
  uint32_t size = path.size();
  return ::_NSGetExecutablePath(path.data(), &size) == 0 ? path.data() : "";
}

/// This system's allocator returns large blocks by itself.
void return_free_memory() {}

int64_t peak_resident_bytes() {
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

}  // namespace percepta::os
