// Decides who may use the server: by the key, by the name under which it is asked, and by the web
// page that asks.
#pragma once

#include "server/message.h"
#include "server/settings.h"

namespace percepta::server {

class Access {
 public:
  /// Fails if the settings are ambiguous, or would open the server without having said so.
  Access(const Settings& settings, bool is_loopback);

  /// Refuses a foreign name or web page. A link on another site may lead to a page that
  /// `is_public`.
  void require_trusted_client(const Request& head, bool is_public) const;
  void require_key(const Request& head) const;
  /// The headers that let an allowed origin send this request and read its reply.
  Fields cors_headers(const Request& head) const;

 private:
  bool is_own_name(const std::string& name) const;
  bool allows_origin(const Request& head) const;

  bool is_loopback_;
  std::string key_;
  std::vector<std::string> hosts_;
  std::vector<std::string> origins_;
};

/// Whether a browser is asking if it may send a request.
bool is_preflight(const Request& head);

}  // namespace percepta::server
