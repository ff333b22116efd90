#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "base/stopwatch.h"

namespace percepta::server {

/// The other end of a connection, while it waits for a reply. Safe from several threads.
class Peer {
 public:
  /// Only a client of HTTP/1.1 `takes_interim_replies`.
  Peer(int socket, bool takes_interim_replies)
      : socket_(socket), takes_interim_replies_(takes_interim_replies) {}

  /// Returns "-" if the address is unknown.
  std::string address() const;
  /// A client that has only closed its sending side has not left.
  bool has_left();

 private:
  int socket_;
  bool takes_interim_replies_;
  std::mutex mutex_;
  /// Counts from the end of the client's data, and then from each interim reply.
  std::optional<Stopwatch> silence_;
  bool has_left_ = false;
};

}  // namespace percepta::server
