#include "server/http.h"

#include <fmt/format.h>
#include <microhttpd.h>

#include <algorithm>
#include <future>

#include "base/stopwatch.h"
#include "base/text.h"
#include "server/form.h"
#include "server/inflater.h"
#include "server/peer.h"

namespace percepta::server {
namespace {

/// Both stay below the usual limit of 1,024 open files.
constexpr unsigned kMostClients = 512;
constexpr unsigned kMostConnections = 768;
/// The bodies that are arriving may take so many times the limit on one.
constexpr int64_t kLargestBodiesHeld = 16;
constexpr size_t kBlockBytes = size_t{1} << 16;
/// A connection's thread only moves bytes. Each answer gets a thread with a stack of the usual
/// size.
constexpr size_t kConnectionStackBytes = size_t{512} << 10;

constexpr const char* kShuttingDown = "the server is shutting down";

int socket_of(MHD_Connection* connection) {
  return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

Fields fields_of(MHD_Connection* connection, MHD_ValueKind kind) {
  std::vector<std::pair<const char*, const char*>> pairs;
  pairs.reserve(MHD_get_connection_values(connection, kind, nullptr, nullptr));
  const auto add = [](void* all, MHD_ValueKind /*kind*/, const char* name, const char* value) {
    static_cast<decltype(pairs)*>(all)->emplace_back(name, value != nullptr ? value : "");
    return MHD_YES;
  };
  MHD_get_connection_values(connection, kind, add, &pairs);
  Fields fields;
  for (const auto& [name, value] : pairs) fields[lower_case(name)] = value;
  return fields;
}

}  // namespace

/// One request, from its head until its reply has been sent or its client has gone.
class HttpServer::Exchange {
 public:
  Exchange(HttpServer& server, MHD_Connection* connection, const char* method, const char* path,
           std::string_view version)
      : server_(server),
        connection_(connection),
        socket_(socket_of(connection)),
        peer_(socket_, version == MHD_HTTP_VERSION_1_1),
        request_{.method = method,
                 .path = path,
                 .query = fields_of(connection, MHD_GET_ARGUMENT_KIND),
                 .headers = fields_of(connection, MHD_HEADER_KIND),
                 .client = peer_.address(),
                 .has_client_left = [this] { return server_.is_cancelling_ || peer_.has_left(); },
                 .read_form = [this] { return parse_form(connection_, request_.body); }} {}
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange() {
    stop_counting_body();
    if (!is_recorded_) record(refusal_ ? refusal_->status() : kClientLeft);
    if (is_accepted_) --server_.accepted_;
  }

  MHD_Result begin() {
    server_.watchdog_.await(socket_);
    const int64_t declared = std::strtoll(request_.header("content-length").c_str(), nullptr, 10);
    // Counted first, so that either `drain` sees this request or it sees the draining.
    ++server_.accepted_;
    attempt([&] {
      if (server_.is_draining_) throw Refusal(kUnavailable, kShuttingDown);
      server_.handler_.screen(request_);
      require_within_limit(declared);
      inflater_ = Inflater::for_encoding(request_.header("content-encoding"));
    });
    is_accepted_ = !refusal_;
    if (!is_accepted_) --server_.accepted_;
    // A reply before the body closes the connection, which some clients report in its place. So a
    // body that is within the limit, and is coming anyway, is read and dropped.
    const bool replies_now =
        refusal_ && (declared > server_.max_body_bytes_ || request_.headers.contains("expect"));
    return replies_now ? finish() : MHD_YES;
  }

  /// libmicrohttpd cannot reply within a body, so one that never ends loses its connection.
  MHD_Result receive(std::string_view bytes) {
    server_.watchdog_.credit(socket_, bytes.size());
    received_ += std::ssize(bytes);
    attempt([&] {
      require_within_limit(received_);
      inflater_ ? inflater_->inflate(bytes, [&](std::string_view block) { keep(block); })
                : keep(bytes);
    });
    if (!refusal_) return MHD_YES;
    stop_counting_body();
    std::string().swap(request_.body);
    constexpr int64_t kSpare = int64_t{64} << 20;
    return received_ - kSpare > server_.max_body_bytes_ ? MHD_NO : MHD_YES;
  }

  MHD_Result finish() {
    server_.watchdog_.clear_deadline(socket_);
    stop_counting_body();
    attempt([&] {
      if (inflater_) inflater_->require_end();
      reply_ = start_answer().get();
    });
    if (refusal_ && refusal_->status() == kClientLeft && server_.is_cancelling_)
      refusal_.emplace(kUnavailable, kShuttingDown);
    if (refusal_) reply_ = server_.handler_.explain(request_, *refusal_);
    record(reply_.status);
    // A client may be slow to read its reply, and the body is no longer counted.
    std::string().swap(request_.body);
    server_.watchdog_.await(socket_);
    reply_.headers.merge(server_.handler_.common_headers(request_));
    reply_.headers["Content-Type"] = reply_.type;
    reply_.headers["X-Content-Type-Options"] = "nosniff";
    if (server_.is_draining_) reply_.headers["Connection"] = "close";
    const std::unique_ptr<MHD_Response, void (*)(MHD_Response*)> response(
        MHD_create_response_from_callback(reply_.size(), kBlockBytes, send, this, nullptr),
        MHD_destroy_response);
    if (!response) return MHD_NO;
    for (const auto& [name, value] : reply_.headers)
      MHD_add_response_header(response.get(), name.c_str(), value.c_str());
    return MHD_queue_response(connection_, reply_.status, response.get());
  }

 private:
  /// Block by block, so that the watchdog sees whether the client keeps reading.
  static ssize_t send(void* exchange, uint64_t offset, char* block, size_t capacity) noexcept {
    Exchange& self = *static_cast<Exchange*>(exchange);
    Reply& reply = self.reply_;
    capacity = std::min<uint64_t>(capacity, reply.size() - offset);
    const size_t count = reply.read_body ? reply.read_body(offset, block, capacity)
                                         : reply.body.copy(block, capacity, offset);
    if (count == 0) return MHD_CONTENT_READER_END_WITH_ERROR;
    self.server_.watchdog_.credit(self.socket_, count);
    if (offset + count == reply.size()) reply.claim.reset();
    return static_cast<ssize_t>(count);
  }

  void keep(std::string_view bytes) {
    require_within_limit(counted_ + std::ssize(bytes));
    counted_ += std::ssize(bytes);
    server_.held_bytes_ += std::ssize(bytes);
    if (server_.held_bytes_ / kLargestBodiesHeld > server_.max_body_bytes_)
      throw Refusal(kTooManyRequests, "too many large requests are arriving; try again");
    request_.body += bytes;
  }

  std::future<Reply> start_answer() try {
    return std::async(std::launch::async, [this] { return server_.handler_.answer(request_); });
  } catch (const std::system_error&) {
    throw Refusal(kUnavailable, "the server cannot start another thread; try again");
  }

  /// A log that cannot be written fails no request.
  void record(Status status) noexcept try {
    is_recorded_ = true;
    server_.handler_.record(request_, {status, refusal_ ? refusal_->what() : "", received_,
                                       reply_.size(), since_start_.seconds()});
  } catch (...) {  // NOLINT(bugprone-empty-catch)
  }

  /// Does nothing once the request has been refused.
  template <class Step>
  void attempt(const Step& step) try {
    if (!refusal_) step();
  } catch (const Refusal& refusal) {
    refusal_ = refusal;
  } catch (const std::bad_alloc&) {
    refusal_.emplace(kUnavailable, "the server is out of memory; try again");
  } catch (const std::exception& error) {
    refusal_.emplace(kInternalError, error.what());
  }

  void require_within_limit(int64_t bytes) const {
    if (bytes <= server_.max_body_bytes_) return;
    throw Refusal(kTooLarge, fmt::format("the body is over the limit of {} bytes; send less, or "
                                         "raise the server's --max-body-bytes",
                                         server_.max_body_bytes_));
  }

  void stop_counting_body() { server_.held_bytes_ -= std::exchange(counted_, 0); }

  HttpServer& server_;
  MHD_Connection* connection_;
  int socket_;
  Peer peer_;
  Request request_;
  std::unique_ptr<Inflater> inflater_;  ///< Null unless the body is compressed.
  Reply reply_;
  std::optional<Refusal> refusal_;
  bool is_accepted_ = false;
  bool is_recorded_ = false;
  int64_t received_ = 0;
  int64_t counted_ = 0;  ///< Among the server's `held_bytes_`.
  Stopwatch since_start_;
};

/// No exception may reach libmicrohttpd.
struct HttpServer::Callbacks {
  /// Is called for the head, for each part of the body, and once more at its end.
  static MHD_Result advance(void* server, MHD_Connection* connection, const char* path,
                            const char* method, const char* version, const char* bytes,
                            size_t* count, void** state) noexcept try {
    auto* exchange = static_cast<Exchange*>(*state);
    if (exchange == nullptr) {
      *state = exchange =
          new Exchange(*static_cast<HttpServer*>(server), connection, method, path, version);
      return exchange->begin();
    }
    return *count > 0 ? exchange->receive({bytes, std::exchange(*count, 0)}) : exchange->finish();
  } catch (...) {
    return MHD_NO;
  }

  static void complete(void* /*server*/, MHD_Connection* /*connection*/, void** state,
                       MHD_RequestTerminationCode /*why*/) noexcept {
    delete static_cast<Exchange*>(std::exchange(*state, nullptr));
  }

  static void connect(void* server, MHD_Connection* connection, void** /*state*/,
                      MHD_ConnectionNotificationCode event) noexcept try {
    Watchdog& watchdog = static_cast<HttpServer*>(server)->watchdog_;
    const int socket = socket_of(connection);
    event == MHD_CONNECTION_NOTIFY_STARTED ? watchdog.await(socket) : watchdog.forget(socket);
  } catch (...) {
    ::shutdown(socket_of(connection), SHUT_RDWR);
  }
};

HttpServer::HttpServer(int socket, const Settings& limits, Handler& handler)
    : handler_(handler),
      max_body_bytes_(limits.max_body_bytes),
      watchdog_(limits.timeout, kMostClients) {
  daemon_ =
      MHD_start_daemon(MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC,
                       0, nullptr, nullptr, &Callbacks::advance, this,           //
                       MHD_OPTION_LISTEN_SOCKET, socket,                         //
                       MHD_OPTION_CONNECTION_LIMIT, kMostConnections,            //
                       MHD_OPTION_CONNECTION_MEMORY_LIMIT, 2 * kBlockBytes,      //
                       MHD_OPTION_THREAD_STACK_SIZE, kConnectionStackBytes,      //
                       MHD_OPTION_NOTIFY_COMPLETED, &Callbacks::complete, this,  //
                       MHD_OPTION_NOTIFY_CONNECTION, &Callbacks::connect, this,  //
                       MHD_OPTION_END);
  if (daemon_ == nullptr)
    throw std::system_error(errno, std::generic_category(), "cannot start the HTTP server");
}

HttpServer::~HttpServer() { MHD_stop_daemon(daemon_); }

bool HttpServer::drain(double seconds) {
  constexpr double kSecondsToCancel = 2;
  const auto wait_at_most = [&](double most) {
    for (const Stopwatch waited; accepted_ > 0 && waited.seconds() < most;)
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
  };
  is_draining_ = true;
  wait_at_most(seconds);
  is_cancelling_ = true;
  wait_at_most(kSecondsToCancel);
  return accepted_ == 0;
}

}  // namespace percepta::server
