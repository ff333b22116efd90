#pragma once

#include <condition_variable>
#include <mutex>

namespace percepta::server {

/// Lets so many threads in at a time. It is held as a mutex is. GCC 12's counting_semaphore, which
/// would do the same, can lose a wake-up.
class Gate {
 public:
  explicit Gate(int room) : room_(room) {}

  void lock() {
    std::unique_lock lock(mutex_);
    has_room_.wait(lock, [&] { return room_ > 0; });
    --room_;
  }
  void unlock() {
    const std::scoped_lock lock(mutex_);
    ++room_;
    has_room_.notify_one();
  }

 private:
  std::mutex mutex_;
  std::condition_variable has_room_;
  int room_;
};

}  // namespace percepta::server
