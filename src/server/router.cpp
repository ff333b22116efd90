#include "server/router.h"

#include <fmt/chrono.h>

#include <algorithm>

#include "describe/json.h"

namespace percepta::server {
namespace {

bool matches(std::string_view pattern, std::string_view path) {
  constexpr std::string_view kRest = "{id}";
  return pattern.ends_with(kRest)
             ? path.starts_with(pattern.substr(0, pattern.size() - kRest.size()))
             : path == pattern;
}

/// Returns OpenAI's name for the kind of error.
std::string_view type_of(Status status) {
  if (status == kUnauthorized) return "authentication_error";
  if (status == kForbidden) return "permission_error";
  if (status == kTooManyRequests) return "rate_limit_error";
  return status >= kInternalError ? "server_error" : "invalid_request_error";
}

/// A client may send any word as its method, and the log holds nothing that a client wrote.
std::string_view method_for_log(std::string_view method) {
  constexpr std::array<std::string_view, 7> kUsual{"GET",    "HEAD",  "POST",   "PUT",
                                                   "DELETE", "PATCH", "OPTIONS"};
  return std::ranges::count(kUsual, method) > 0 ? method : "other";
}

}  // namespace

/// Infinity's clients leave the version out of the path.
const Route* Router::route_of(const Request& request) const {
  const auto found = std::ranges::find_if(routes_, [&](const Route& route) {
    return matches(route.path, request.path) || matches(route.path, "/v1" + request.path);
  });
  return found != routes_.end() ? &*found : nullptr;
}

void Router::screen(const Request& head) const {
  const Route* const route = route_of(head);
  access_.require_trusted_client(head,
                                 route != nullptr && route->audience == Route::Audience::kPublic);
  if (route == nullptr) {
    throw Refusal(kNotFound, settings_.is_for_immich
                                 ? "there is no such route; Immich's are /ping and /predict"
                                 : "there is no such route; /openapi.json lists them");
  }
  if (is_preflight(head)) return;
  if (route->method != (head.method == "HEAD" ? "GET" : head.method))
    throw Refusal(kMethodNotAllowed, fmt::format("{} takes only {}", route->path, route->method));
  if (route->audience == Route::Audience::kKeyHolders) access_.require_key(head);
  if (route->require_available) route->require_available();
  if (route->method == "POST") resources_.admission.require_room();
}

Reply Router::answer(Request& request) try {
  return is_preflight(request) ? Reply{.status = kNoContent} : route_of(request)->answer(request);
} catch (const Error& error) {
  throw Refusal(status_of(error), error.what());
}

Reply Router::explain(const Request& request, const Refusal& refusal) const {
  const Status status = refusal.status();
  const describe::Json error{{"message", refusal.what()},
                             {"type", type_of(status)},
                             {"param", nullptr},
                             {"code", nullptr}};
  Reply reply{.body = describe::to_text({{"error", error}}), .status = status};
  if (status == kUnauthorized) reply.headers["WWW-Authenticate"] = "Bearer";
  if (status == kMethodNotAllowed) reply.headers["Allow"] = route_of(request)->method;
  if (status == kTooManyRequests || status == kUnavailable) reply.headers["Retry-After"] = "1";
  return reply;
}

void Router::record(const Request& request, const Outcome& outcome) {
  const auto& [status, cause, received_bytes, reply_bytes, seconds] = outcome;
  const Route* const route = route_of(request);
  const std::string path(route != nullptr ? route->path : "other");
  resources_.metrics.add_request(path, status, seconds);
  // The cause of a 400 or a 404 may quote a field or name an indexed file. Immich's never do, and
  // Immich shows them to nobody.
  const bool tells_cause =
      !cause.empty() && (settings_.is_for_immich || (status != kBadRequest && status != kNotFound));
  settings_.log(fmt::format(
      "{:%FT%TZ} {} {} {} {} in={} out={} ms={:.0f}{}", fmt::gmtime(std::time(nullptr)),
      request.client, method_for_log(request.method), path, static_cast<int>(status),
      received_bytes, reply_bytes, 1000 * seconds, tells_cause ? fmt::format(" ({})", cause) : ""));
}

}  // namespace percepta::server
