#include "api/cancellable.h"

#include <future>

#include "base/stopwatch.h"

namespace percepta::api {

void run_cancellable(const std::string& name, const percepta_hooks& hooks,
                     std::optional<double> max_seconds,
                     const std::function<void(const CancelFlag&)>& read) {
  if (hooks.progress == nullptr && !max_seconds) return read(kNeverCancelled);
  const Stopwatch stopwatch;
  CancelFlag is_cancelled = false;
  std::future<void> reading;
  try {
    reading = std::async(std::launch::async, [&] { read(is_cancelled); });
  } catch (const std::system_error&) {
    throw Failure(Fault::kMemory, name, "no thread can be started to read it; free some memory");
  }
  bool is_late = false;
  try {
    while (!is_cancelled && reading.wait_for(kBetweenHooks) != std::future_status::ready) {
      is_late = max_seconds && stopwatch.seconds() > *max_seconds;
      is_cancelled = is_late || (hooks.progress != nullptr && hooks.progress(0, hooks.user) != 0);
    }
    reading.get();
  } catch (const Failure& failure) {
    if (!is_late || failure.fault() != Fault::kCancelled) throw;
    throw Failure(
        Fault::kInput, name,
        fmt::format("it takes over {:g} s to read; split it, or raise the limit on reading time",
                    max_seconds.value()));
  } catch (...) {
    is_cancelled = true;  // A hook has thrown, and the future waits for its thread as it goes.
    throw;
  }
}

}  // namespace percepta::api
