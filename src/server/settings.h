#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace percepta::server {

struct Settings {
  std::string host = "127.0.0.1";
  std::optional<int> port;
  /// Without it, the key is PERCEPTA_API_KEY.
  std::optional<std::string> api_key;
  bool needs_no_key = false;
  std::vector<std::string> allowed_hosts;
  std::vector<std::string> allowed_origins;
  bool has_index = false;
  int64_t max_body_bytes = int64_t{64} << 20;
  int64_t max_queue = 256;
  double max_flops = 1e14;
  int64_t max_memory_bytes = int64_t{4} << 30;
  double timeout = 30;
  double shutdown_timeout = 3;
  std::optional<int64_t> cache_bytes;
  bool is_for_immich = false;
  std::string forward_url;
  double idle_timeout = 300;
  /// Is given one line for each request, and for each tower that is loaded or freed.
  std::function<void(std::string_view line)> log;
};

}  // namespace percepta::server
