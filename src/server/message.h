// What passes between the HTTP server and its routes.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>

namespace percepta::server {

/// A forwarded reply may have any other status too.
enum Status : int {
  kOk = 200,
  kNoContent = 204,
  kPartialContent = 206,
  kBadRequest = 400,
  kUnauthorized = 401,
  kForbidden = 403,
  kNotFound = 404,
  kMethodNotAllowed = 405,
  kTooLarge = 413,
  kUnsupportedType = 415,
  kBadRange = 416,
  kUnprocessable = 422,
  kTooManyRequests = 429,
  kClientLeft = 499,  ///< nginx's number.
  kInternalError = 500,
  kNotImplemented = 501,
  kBadGateway = 502,
  kUnavailable = 503,
  kGatewayTimeout = 504,
};

/// Thrown to end a request with an error.
class Refusal : public std::runtime_error {
 public:
  Refusal(Status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  Status status() const { return status_; }

 private:
  Status status_;
};

using Fields = std::map<std::string, std::string>;

struct Request {
  std::string method;
  std::string path;
  Fields query;
  Fields headers;      ///< By their names in lower case.
  std::string body;    ///< It has been decompressed.
  std::string client;  ///< The client's address.
  /// Whether the client has hung up, or the server is stopping and can wait no longer.
  std::function<bool()> has_client_left;
  /// Parses the body as a form, or refuses it.
  std::function<Fields()> read_form;

  std::string header(const std::string& name) const {
    return headers.contains(name) ? headers.at(name) : "";
  }
  /// Ends the request if its client has hung up.
  void require_client() const {
    if (has_client_left()) throw Refusal(kClientLeft, "the client has left");
  }
};

struct Reply {
  std::string body;
  std::string type = "application/json";
  Status status = kOk;
  Fields headers;
  std::shared_ptr<void> claim;  ///< It is let go with the last of the body.
  /// A body that is too long to hold has this many bytes, which `read_body` gives block by block.
  /// That returns how many it has read, and 0 on failure.
  size_t streamed_bytes = 0;
  std::function<size_t(uint64_t offset, char* block, size_t capacity)> read_body;

  size_t size() const { return read_body ? streamed_bytes : body.size(); }
};

}  // namespace percepta::server
