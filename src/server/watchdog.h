#pragma once

#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

namespace percepta::server {

/// Hangs up on clients that keep the server waiting. A timeout on each read would not, since a
/// byte now and then renews it. Safe from several threads.
class Watchdog {
 public:
  using Clock = std::chrono::steady_clock;

  /// Past `most_clients`, the one that is the nearest to its deadline makes room.
  Watchdog(double timeout_seconds, size_t most_clients);
  ~Watchdog();

  /// From now the client has the timeout.
  void await(int socket);
  /// It has sent or taken so many bytes, which earns it their time on a slow line.
  void credit(int socket, size_t bytes);
  /// It is the server's turn.
  void clear_deadline(int socket);
  /// Before the socket is closed.
  void forget(int socket);

 private:
  void watch();

  Clock::duration timeout_;
  size_t most_clients_;
  std::mutex mutex_;
  std::condition_variable stopping_;
  bool is_stopping_ = false;
  std::map<int, Clock::time_point> deadlines_;  ///< By socket.
  std::thread thread_{&Watchdog::watch, this};
};

}  // namespace percepta::server
