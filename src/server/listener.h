#pragma once

#include <string>

namespace percepta::server {

/// A listening socket, which its taker must close.
struct Listener {
  int socket = -1;
  std::string url;
  bool is_loopback = false;
};

/// Port 0 is any that is free.
Listener listen_on(const std::string& host, int port);

}  // namespace percepta::server
