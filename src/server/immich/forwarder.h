#pragma once

#include "server/message.h"
#include "server/settings.h"

namespace percepta::server {

/// Passes requests on to Immich's own service, and to no other address: it follows no redirect, and
/// heeds no proxy that the environment names. Safe from several threads.
class Forwarder {
 public:
  /// Fails unless the settings' URL is a plain one of HTTP.
  explicit Forwarder(const Settings& settings);

  /// Sends the body unchanged, and returns the service's status, type and body.
  Reply forward(const Request& request) const;

 private:
  std::string url_;
  double timeout_;
  size_t max_reply_bytes_;
};

}  // namespace percepta::server
