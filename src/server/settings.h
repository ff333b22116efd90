#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace percepta::server {

struct Settings {
  std::string host = "127.0.0.1";
  int port = 8080;
  std::string api_key;
  bool has_index = false;
  int64_t max_body_bytes = int64_t{64} << 20;
  int64_t max_queue = 256;
  double max_flops = 1e14;
  int64_t max_memory_bytes = int64_t{4} << 30;
  double timeout = 30;
  int64_t cache_bytes = int64_t{256} << 20;
  /// Is told of each failure that is the server's own, and not a client's.
  std::function<void(std::string_view message)> log_error;
};

}  // namespace percepta::server
