#pragma once

#include <optional>

#include "base/gate.h"
#include "base/stopwatch.h"
#include "percepta/percepta.hpp"
#include "server/message.h"

namespace percepta::server {

/// Bounds how many requests at once do work whose cost is not known beforehand. All work starts in
/// the quick lane, and moves to the slow lane once it has proved long, so that it holds up only
/// other long work.
class Lanes {
 public:
  /// Each lane has `room` for so many requests.
  explicit Lanes(int room) : quick_(room), slow_(room) {}

  /// Returns what `work` does, which must pass its hooks to the library. Long work that finds the
  /// slow lane full is cancelled, so that it holds no memory while it waits, and is begun again.
  template <class Work>
  auto run(const Request& request, const Work& work) {
    constexpr double kQuickSeconds = 0.25;
    const auto require_client = [&] { request.require_client(); };
    std::optional<Gate::Place> quick(quick_);
    std::optional<Gate::Place> slow;
    quick->wait(require_client);
    const Stopwatch stopwatch;
    const Hooks hooks{.progress = [&](double /*done*/) {
      require_client();
      if (!quick || stopwatch.seconds() < kQuickSeconds) return true;
      if (slow.emplace(slow_).is_inside()) quick.reset();
      return !quick;
    }};
    try {
      return work(hooks);
    } catch (const Error& error) {
      if (error.status() != PERCEPTA_ERROR_CANCELLED) throw;
    }
    quick.reset();
    slow.value().wait(require_client);
    return work(hooks);
  }

 private:
  Gate quick_;
  Gate slow_;
};

}  // namespace percepta::server
