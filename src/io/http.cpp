#include "io/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <exception>
#include <memory>

#include "base/text.h"
#include "os/os.h"

namespace percepta::io {
namespace {

struct Transfer {
  const HttpRequest& request;
  std::exception_ptr thrown;
  int64_t bytes_left = request.most_bytes.value_or(INT64_MAX);

  static size_t write(char* data, size_t /*one*/, size_t size, void* user) {
    auto& self = *static_cast<Transfer*>(user);
    try {
      size = std::min<uint64_t>(size, self.bytes_left);
      self.bytes_left -= static_cast<int64_t>(size);
      if (self.request.receive) self.request.receive({data, size});
      return self.bytes_left > 0 ? size : 0;
    } catch (...) {
      self.thrown = std::current_exception();
      return 0;
    }
  }
};

/// The packages' libcurl has no place of its own for them, since that differs between systems.
void trust_certificates(CURL* curl) {
  const std::string named = environment_text("SSL_CERT_FILE");
  if (!named.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, named.c_str());
  } else if (curl_version_info(CURLVERSION_NOW)->cainfo == nullptr) {
    if (const auto bundle = os::certificate_bundle())
      curl_easy_setopt(curl, CURLOPT_CAINFO, bundle->string().c_str());
  }
}

void read_headers(CURL* curl, Response& response) {
  for (curl_header* header = nullptr;
       (header = curl_easy_nextheader(curl, CURLH_HEADER, -1, header)) != nullptr;) {
    response.headers[lower_case(header->name)] = header->value;
  }
}

}  // namespace

Response send(const HttpRequest& request) {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> owner(curl_easy_init(),
                                                                  curl_easy_cleanup);
  CURL* const curl = owner.get();
  if (curl == nullptr) throw std::bad_alloc();
  Transfer transfer{request};
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "percepta/" PERCEPTA_VERSION);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, long{std::min(request.timeout, 10)});
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, long{request.timeout});
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Transfer::write);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  if (request.receive) {
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_RESUME_FROM_LARGE, static_cast<curl_off_t>(request.first_byte));
  } else {
    curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, long{request.timeout});
  }
  if (!request.token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, request.token.c_str());
  }
  trust_certificates(curl);

  const CURLcode result = curl_easy_perform(curl);
  if (transfer.thrown) std::rethrow_exception(transfer.thrown);
  Response response{.ignored_range = result == CURLE_RANGE_ERROR,
                    .has_stalled = result == CURLE_OPERATION_TIMEDOUT,
                    .is_untrusted = result == CURLE_PEER_FAILED_VERIFICATION ||
                                    result == CURLE_SSL_CACERT_BADFILE};
  if (result != CURLE_OK && result != CURLE_HTTP_RETURNED_ERROR && transfer.bytes_left > 0)
    response.trouble = curl_easy_strerror(result);
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response.status);
  const char* redirect = nullptr;
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect);
  if (redirect != nullptr) response.redirect = redirect;
  read_headers(curl, response);
  return response;
}

std::string escape(std::string_view text) {
  const std::unique_ptr<char, decltype(&curl_free)> escaped(
      curl_easy_escape(nullptr, std::string(text).c_str(), static_cast<int>(text.size())),
      curl_free);
  if (!escaped) throw std::bad_alloc();
  return escaped.get();
}

std::string escape_path(std::string_view path) {
  const size_t slash = path.find('/');
  if (slash == std::string_view::npos) return escape(path);
  return escape(path.substr(0, slash)) + '/' + escape_path(path.substr(slash + 1));
}

}  // namespace percepta::io
