// HTTP on libmicrohttpd, with a thread for each connection.
#pragma once

#include <atomic>

#include "percepta/percepta.hpp"
#include "server/message.h"
#include "server/settings.h"
#include "server/watchdog.h"

struct MHD_Daemon;

namespace percepta::server {

/// Its functions are called from several threads.
class Handler {
 public:
  virtual ~Handler() = default;

  /// May refuse a request by its head, so that its body is never held.
  virtual void screen(const Request& head) const = 0;
  virtual Reply answer(Request& request) = 0;
  /// For what either has thrown, and for the HTTP server's own refusals.
  virtual Reply explain(const Request& request, const Refusal& refusal) const = 0;
  virtual void record(const Request& request, Status status, double seconds) = 0;
};

class HttpServer {
 public:
  /// It takes the listening `socket`, and serves until it is destroyed.
  HttpServer(int socket, const Settings& limits, Handler& handler);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  /// Refuses new requests, and waits until the others have had their replies.
  void drain();

 private:
  class Exchange;
  struct Callbacks;

  Handler& handler_;
  int64_t max_body_bytes_;
  Watchdog watchdog_;
  std::atomic<int64_t> held_bytes_ = 0;  ///< Of all the bodies that are arriving.
  std::atomic<int> accepted_ = 0;
  std::atomic<bool> is_draining_ = false;
  MHD_Daemon* daemon_ = nullptr;
};

}  // namespace percepta::server
