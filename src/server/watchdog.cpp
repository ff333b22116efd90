#include "server/watchdog.h"

#include <sys/socket.h>

#include <algorithm>

namespace percepta::server {
namespace {

using Clock = Watchdog::Clock;

constexpr Clock::time_point kNever = Clock::time_point::max();

Clock::duration duration_of(double seconds) {
  constexpr double kYear = 365 * 86400;
  return std::chrono::duration_cast<Clock::duration>(
      std::chrono::duration<double>(std::min(seconds, kYear)));
}

Clock::duration time_for(size_t bytes) {
  constexpr double kSlowestBytesASecond = 1 << 16;
  return duration_of(static_cast<double>(bytes) / kSlowestBytesASecond);
}

}  // namespace

Watchdog::Watchdog(double timeout_seconds, size_t most_clients)
    : timeout_(duration_of(timeout_seconds)), most_clients_(most_clients) {}

Watchdog::~Watchdog() {
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
  }
  stopping_.notify_one();
  thread_.join();
}

void Watchdog::await(int socket) {
  const std::scoped_lock lock(mutex_);
  if (!deadlines_.contains(socket) && deadlines_.size() >= most_clients_) {
    const auto nearest =
        std::ranges::min_element(deadlines_, {}, [](const auto& entry) { return entry.second; });
    if (nearest->second != kNever) {
      ::shutdown(nearest->first, SHUT_RDWR);
      deadlines_.erase(nearest);
    }
  }
  deadlines_[socket] = Clock::now() + timeout_;
}

void Watchdog::credit(int socket, size_t bytes) {
  const std::scoped_lock lock(mutex_);
  // A fast start buys no long silence.
  if (const auto found = deadlines_.find(socket); found != deadlines_.end())
    found->second = std::min(found->second + time_for(bytes), Clock::now() + timeout_);
}

void Watchdog::clear_deadline(int socket) {
  const std::scoped_lock lock(mutex_);
  deadlines_[socket] = kNever;
}

void Watchdog::forget(int socket) {
  const std::scoped_lock lock(mutex_);
  deadlines_.erase(socket);
}

void Watchdog::watch() {
  constexpr std::chrono::milliseconds kBetweenLooks(250);
  std::unique_lock lock(mutex_);
  while (!stopping_.wait_for(lock, kBetweenLooks, [&] { return is_stopping_; })) {
    for (const auto& [socket, deadline] : deadlines_) {
      if (deadline < Clock::now()) ::shutdown(socket, SHUT_RDWR);
    }
  }
}

}  // namespace percepta::server
