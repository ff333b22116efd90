#include "server/access.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <openssl/crypto.h>

#include <algorithm>
#include <regex>

#include "base/text.h"
#include "percepta/percepta.hpp"

namespace percepta::server {
namespace {

[[noreturn]] void refuse_setting(const std::string& why) {
  throw Error(PERCEPTA_ERROR_ARGUMENT, why);
}

/// A key from a file often ends in a newline, which no header can hold.
std::string key_of(const Settings& settings) {
  const std::string given = settings.api_key.value_or(environment_text("PERCEPTA_API_KEY"));
  const std::string key(trimmed(given));
  if (key.empty() && (settings.api_key || !given.empty()))
    refuse_setting("the API key is empty; give a key, or --no-api-key to serve without one");
  if (std::ranges::any_of(key, [](unsigned char c) { return c < ' '; }))
    refuse_setting("the API key must be one line, since clients send it in a header");
  if (!key.empty() && settings.needs_no_key)
    refuse_setting("there is both an API key and --no-api-key; leave one of them out");
  return key;
}

/// Returns the name in a `Host` header, without its port, its brackets and a final dot.
std::string name_in(const std::string& host) {
  std::string name = lower_case(host.starts_with('[') ? host.substr(1, host.find(']') - 1)
                                                      : host.substr(0, host.find(':')));
  if (name.ends_with('.')) name.pop_back();
  return name;
}

bool is_address(const std::string& name) {
  in6_addr ignored{};
  return ::inet_pton(AF_INET, name.c_str(), &ignored) == 1 ||
         ::inet_pton(AF_INET6, name.c_str(), &ignored) == 1;
}

/// Returns the origin as a browser writes it.
std::string origin_of(const std::string& given) {
  constexpr size_t kLongest = 300;
  const std::string origin = lower_case(given);
  std::smatch parts;
  if (origin.size() > kLongest ||
      !std::regex_match(origin, parts, std::regex(R"(([a-z][-+.a-z0-9]*://[-_.:[\]a-z0-9]+)/?)"))) {
    refuse_setting(fmt::format(
        "--allow-origin {}: name one origin with no path, such as https://example.org", given));
  }
  return std::regex_replace(parts.str(1), std::regex("^(http://.*):80$|^(https://.*):443$"),
                            "$1$2");
}

}  // namespace

Access::Access(const Settings& settings, bool is_loopback)
    : is_loopback_(is_loopback), key_(key_of(settings)), hosts_{name_in(settings.host)} {
  if (!is_loopback && key_.empty() && !settings.needs_no_key) {
    refuse_setting(fmt::format(
        "anyone who can reach {} could use this server; {}--no-api-key if that network is private",
        settings.host,
        settings.is_for_immich ? "Immich sends no key, so pass "
                               : "pass --api-key or set PERCEPTA_API_KEY, or pass "));
  }
  for (const std::string& host : settings.allowed_hosts) {
    if (host.find_first_of("/*") != std::string::npos)
      refuse_setting(fmt::format("--allow-host {}: give one name, such as example.org", host));
    hosts_.push_back(name_in(host));
  }
  for (const std::string& origin : settings.allowed_origins) origins_.push_back(origin_of(origin));
}

/// A web page can point its own name at this server, and is then of the same origin. It cannot do
/// so with an address, or with a name that public DNS never gives out.
bool Access::is_own_name(const std::string& name) const {
  const auto is_under = [&](const char* domain) { return name.ends_with(domain); };
  if (name.empty() || name == "localhost" || is_address(name) ||
      std::ranges::count(hosts_, name) > 0 ||
      std::ranges::any_of(std::array{".localhost", ".internal"}, is_under))
    return true;
  // Any neighbour on the network can answer for these names, but it can reach such a server anyway.
  return !is_loopback_ &&
         (name.find('.') == std::string::npos ||
          std::ranges::any_of(std::array{".local", ".lan", ".home.arpa"}, is_under));
}

bool Access::allows_origin(const Request& head) const {
  return std::ranges::count(origins_, lower_case(head.header("origin"))) > 0;
}

void Access::require_trusted_client(const Request& head, bool is_public) const {
  const std::string host = lower_case(head.header("host"));
  // A page that points its name here does not know the key, and a proxy may pass on any name.
  if (key_.empty() && !is_own_name(name_in(host))) {
    throw Refusal(kForbidden,
                  "this server does not know the name in the Host header; ask for it by its "
                  "address or as localhost, or start it with --allow-host or --api-key");
  }
  // A browser sends no origin when it fetches a picture, but says whether the site is another.
  const std::string origin = lower_case(head.header("origin"));
  const std::string site = head.header("sec-fetch-site");
  const bool is_own_page_or_none =
      site == "same-origin" ||
      (head.headers.contains("origin") ? origin == "http://" + host || origin == "https://" + host
                                       : site.empty() || site == "none");
  if (is_own_page_or_none || is_public || allows_origin(head)) return;
  throw Refusal(kForbidden,
                "this server answers no web page but its own; start it with --allow-origin and the "
                "page's origin");
}

void Access::require_key(const Request& head) const {
  constexpr std::string_view kScheme = "bearer ";
  const std::string header = head.header("authorization");
  const std::string_view given = lower_case(header).starts_with(kScheme)
                                     ? trimmed(std::string_view(header).substr(kScheme.size()))
                                     : "";
  if (key_.empty() ||
      (given.size() == key_.size() && CRYPTO_memcmp(given.data(), key_.data(), key_.size()) == 0))
    return;
  throw Refusal(kUnauthorized, "the API key is missing or wrong; send `Authorization: Bearer KEY`");
}

Fields Access::cors_headers(const Request& head) const {
  if (origins_.empty()) return {};
  Fields headers{{"Vary", "Origin"}};
  if (!allows_origin(head)) return headers;
  headers["Access-Control-Allow-Origin"] = head.header("origin");
  headers["Access-Control-Expose-Headers"] = "Retry-After";
  if (!is_preflight(head)) return headers;
  headers["Access-Control-Allow-Methods"] = "GET, POST";
  headers["Access-Control-Allow-Private-Network"] = "true";
  headers["Access-Control-Max-Age"] = "600";
  if (const std::string asked = head.header("access-control-request-headers"); !asked.empty())
    headers["Access-Control-Allow-Headers"] = asked;
  return headers;
}

bool is_preflight(const Request& head) {
  return head.method == "OPTIONS" && head.headers.contains("access-control-request-method");
}

}  // namespace percepta::server
