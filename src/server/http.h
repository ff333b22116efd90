// HTTP on libmicrohttpd, with a thread for each connection.
#pragma once

#include <atomic>

#include "percepta/percepta.hpp"
#include "server/message.h"
#include "server/settings.h"
#include "server/watchdog.h"

struct MHD_Daemon;

namespace percepta::server {

/// How a request ended.
struct Outcome {
  Status status;
  std::string_view cause;  ///< Why it was refused, or "".
  int64_t received_bytes;
  size_t reply_bytes;
  double seconds;
};

/// A handler's functions are called from several threads.
class Handler {
 public:
  virtual ~Handler() = default;

  /// May refuse a request by its head, so that its body is never held.
  virtual void screen(const Request& head) const = 0;
  virtual Reply answer(Request& request) = 0;
  /// Makes the reply to what either has thrown, or to one of the HTTP server's own refusals.
  virtual Reply explain(const Request& request, const Refusal& refusal) const = 0;
  /// Returns the headers that every reply to this request has.
  virtual Fields common_headers(const Request& head) const = 0;
  /// Is called once for each request, also for one whose client left before it was complete.
  virtual void record(const Request& request, const Outcome& outcome) = 0;
};

class HttpServer {
 public:
  /// It takes the listening `socket`, and serves until it is destroyed.
  HttpServer(int socket, const Settings& limits, Handler& handler);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  /// Refuses new requests, gives the others `seconds` to finish, and then cancels them. Returns
  /// false if some have still not ended a moment later. Destroying the server would wait for those.
  bool drain(double seconds);

 private:
  class Exchange;
  struct Callbacks;

  Handler& handler_;
  int64_t max_body_bytes_;
  Watchdog watchdog_;
  std::atomic<int64_t> held_bytes_ = 0;  ///< Of all the bodies that are arriving.
  std::atomic<int> accepted_ = 0;
  std::atomic<bool> is_draining_ = false;
  std::atomic<bool> is_cancelling_ = false;
  MHD_Daemon* daemon_ = nullptr;
};

}  // namespace percepta::server
