#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <vector>

namespace percepta {

/// Lets so many threads in at a time, in the order in which they came.
class Gate {
 public:
  /// A thread's place in the gate's line, which it gives up when this is destroyed.
  class Place {
   public:
    explicit Place(Gate& gate) : gate_(gate) {
      const std::scoped_lock lock(gate_.mutex_);
      gate_.line_.push_back(this);
    }
    Place(const Place&) = delete;
    Place& operator=(const Place&) = delete;
    ~Place() {
      const std::scoped_lock lock(gate_.mutex_);
      std::erase(gate_.line_, this);
      gate_.has_moved_.notify_all();
    }

    /// Returns whether the thread is let in within `timeout`.
    bool is_inside(std::chrono::milliseconds timeout = {}) const {
      std::unique_lock lock(gate_.mutex_);
      return gate_.has_moved_.wait_for(lock, timeout, [&] {
        return std::ranges::find(gate_.line_, this) - gate_.line_.begin() < gate_.room_;
      });
    }

    /// Waits to be let in. It calls `check` meanwhile, which may throw to end the wait.
    void wait(const std::function<void()>& check) const {
      constexpr std::chrono::milliseconds kBetweenChecks(50);
      while (!is_inside(kBetweenChecks)) check();
    }

   private:
    Gate& gate_;
  };

  explicit Gate(int room) : room_(room) {}

 private:
  int room_;
  std::mutex mutex_;
  std::condition_variable has_moved_;
  std::vector<const Place*> line_;  ///< The first `room_` of them are inside.
};

}  // namespace percepta
