#include "server/immich/forwarder.h"

#include <curl/curl.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "percepta/percepta.hpp"

namespace percepta::server {
namespace {

constexpr const char* kOwnMark = "1.1 percepta";

std::string predict_url_of(const std::string& given) {
  const std::string url = fmt::format("{}/predict", trimmed(given, "/ \t\r\n"));
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  if (!lower_case(url).starts_with("http://") || url.find_first_of("?#") != std::string::npos ||
      curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), CURLU_DISALLOW_USER) != CURLUE_OK) {
    throw Error(
        PERCEPTA_ERROR_ARGUMENT,
        "--forward must be a plain URL of HTTP, such as http://immich-machine-learning:3003");
  }
  return url;
}

/// Holds what libcurl's callbacks need.
struct Forwarding {
  const Request& request;
  size_t max_reply_bytes;
  std::string reply;

  static size_t receive(char* bytes, size_t /*one*/, size_t count, void* user) noexcept try {
    Forwarding& self = *static_cast<Forwarding*>(user);
    if (self.reply.size() + count > self.max_reply_bytes) return 0;
    self.reply.append(bytes, count);
    return count;
  } catch (...) {
    return 0;
  }

  /// libcurl calls this at least once a second.
  static int should_stop(void* user, curl_off_t /*to_receive*/, curl_off_t /*received*/,
                         curl_off_t /*to_send*/, curl_off_t /*sent*/) noexcept {
    return static_cast<Forwarding*>(user)->request.has_client_left() ? 1 : 0;
  }
};

}  // namespace

/// The service sends nothing while it downloads or loads a model, so it has longer than a client.
Forwarder::Forwarder(const Settings& settings)
    : url_(predict_url_of(settings.forward_url)),
      timeout_(std::min(10 * settings.timeout, 1e6)),
      max_reply_bytes_(settings.max_body_bytes) {}

// NOLINTBEGIN(google-runtime-int): libcurl's options are of type long.
Reply Forwarder::forward(const Request& request) const {
  if (request.header("via") == kOwnMark) {
    throw Refusal(kBadGateway,
                  "--forward leads back to Percepta; give it the URL of Immich's own service");
  }
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> owner(curl_easy_init(),
                                                                  curl_easy_cleanup);
  CURL* const curl = owner.get();
  if (curl == nullptr) throw std::bad_alloc();
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
      curl_slist_append(nullptr, "Expect:"), curl_slist_free_all);
  for (const std::string& line :
       {"Content-Type: " + request.header("content-type"), fmt::format("Via: {}", kOwnMark)}) {
    if (line.find_first_of("\r\n") != std::string::npos)
      throw Refusal(kBadRequest, "the Content-Type has a line break");
    if (!headers || curl_slist_append(headers.get(), line.c_str()) == nullptr)
      throw std::bad_alloc();
  }
  Forwarding forwarding{request, max_reply_bytes_};
  curl_easy_setopt(curl, CURLOPT_URL, url_.c_str());
  curl_easy_setopt(curl, CURLOPT_PROXY, "");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 10L);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, static_cast<long>(1000 * timeout_));
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.body.data());
  curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Forwarding::receive);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &forwarding);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, Forwarding::should_stop);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &forwarding);

  const CURLcode result = curl_easy_perform(curl);
  if (result == CURLE_ABORTED_BY_CALLBACK) request.require_client();
  if (result == CURLE_WRITE_ERROR)
    throw Refusal(kBadGateway, fmt::format("the reply of {} is over --max-body-bytes", url_));
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  if (result != CURLE_OK || status < kOk) {
    throw Refusal(result == CURLE_OPERATION_TIMEDOUT ? kGatewayTimeout : kBadGateway,
                  fmt::format("{} gave no reply ({}); check that Immich's own service runs there",
                              url_, curl_easy_strerror(result)));
  }
  const char* type = nullptr;
  curl_easy_getinfo(curl, CURLINFO_CONTENT_TYPE, &type);
  return {.body = std::move(forwarding.reply),
          .type = type != nullptr ? type : "application/octet-stream",
          .status = static_cast<Status>(status)};
}
// NOLINTEND(google-runtime-int)

}  // namespace percepta::server
