// Reading files in child processes.
#include "api/guard.h"
#include "io/isolated.h"
#include "os/child.h"

using namespace percepta;       // NOLINT(google-build-using-namespace)
using namespace percepta::api;  // NOLINT(google-build-using-namespace)

percepta_status percepta_isolate(const percepta_isolation* isolation) {
  return guarded([&] {
    if (isolation == nullptr) return io::isolate(std::nullopt);
    const percepta_isolation given = current_version_of(isolation);
    if (!(given.max_seconds >= 0) || given.max_bytes < 0 || given.max_children < 0)
      fail(Fault::kArgument, "a limit on the child processes is negative; use 0 for its default");
    io::Isolation chosen{given.program != nullptr ? given.program : os::own_program(),
                         PERCEPTA_CHILD_ARGUMENT};
    if (given.max_seconds > 0) chosen.max_seconds = given.max_seconds;
    if (given.max_bytes > 0) chosen.max_bytes = given.max_bytes;
    if (given.max_children > 0) chosen.max_children = given.max_children;
    io::isolate(chosen);
  });
}

percepta_status percepta_run_child() {
  return guarded([] { io::answer_parent(); });
}
