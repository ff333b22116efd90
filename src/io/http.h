#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace percepta::io {

struct HttpRequest {
  std::string url;
  /// Goes to the URL's own host and port alone, never after a redirect to another.
  std::string token;
  /// Without it, only the headers are asked for, and no redirect is followed.
  std::function<void(std::string_view bytes)> receive;
  int64_t first_byte = 0;
  /// If it is set, `receive` gets no more, and the transfer ends there.
  std::optional<int64_t> most_bytes;
  int timeout = 0;  ///< The seconds for which the server may say nothing.
};

struct Response {
  /// Why the exchange did not end well; empty if it did, whatever the status.
  std::string trouble;
  long status = 0;  // NOLINT(google-runtime-int): libcurl's type
  bool ignored_range = false;
  bool has_stalled = false;
  bool is_untrusted = false;  ///< The server's certificate could not be verified.
  std::string redirect;       ///< The whole URL of one that was not followed.
  std::map<std::string, std::string, std::less<>> headers;  ///< By lower-case name.

  std::string header(std::string_view name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : found->second;
  }
};

/// What `receive` throws ends the transfer and is rethrown.
Response send(const HttpRequest& request);

std::string escape(std::string_view text);
/// Escapes all but the slashes.
std::string escape_path(std::string_view path);

}  // namespace percepta::io
