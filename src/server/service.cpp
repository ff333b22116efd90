#include "server/service.h"

#include <fmt/format.h>
#include <openssl/crypto.h>

#include <algorithm>
#include <sstream>

#include "base/text.h"
#include "server/page.h"

namespace percepta::server {
namespace {

constexpr std::string_view kDescription =
#include <openapi.json.inc>
    ;

enum class Route { kOfModel, kOfIndex, kModels, kHealth, kMetrics, kOpenApi, kPage };

struct RouteInfo {
  Route route;
  std::string_view method;
  std::string_view path;
  Reply (*answer)(const Served&, const Request&, Resources&) = nullptr;
};

constexpr std::array kRoutes{RouteInfo{Route::kOfModel, "POST", "/v1/embeddings", embed},
                             RouteInfo{Route::kOfModel, "POST", "/v1/rows", encode_rows},
                             RouteInfo{Route::kOfIndex, "POST", "/v1/search", search_index},
                             RouteInfo{Route::kOfIndex, "GET", "/v1/index", describe_index},
                             RouteInfo{Route::kOfIndex, "GET", "/v1/duplicates", list_duplicates},
                             RouteInfo{Route::kOfIndex, "GET", "/files/thumbnail", send_thumbnail},
                             RouteInfo{Route::kOfIndex, "GET", "/files/preview", send_preview},
                             RouteInfo{Route::kOfIndex, "GET", "/files/original", send_original},
                             RouteInfo{Route::kPage, "GET", "/"},
                             RouteInfo{Route::kPage, "GET", "/page.js"},
                             RouteInfo{Route::kPage, "GET", "/page.css"},
                             RouteInfo{Route::kModels, "GET", "/v1/models"},
                             RouteInfo{Route::kHealth, "GET", "/health"},
                             RouteInfo{Route::kMetrics, "GET", "/metrics"},
                             RouteInfo{Route::kOpenApi, "GET", "/openapi.json"}};

/// Null if there is none. Infinity's clients leave the version out.
const RouteInfo* route_of(const Request& request) {
  const auto* const found = std::ranges::find_if(kRoutes, [&](const RouteInfo& info) {
    return info.path == request.path || info.path == "/v1" + request.path;
  });
  return found != kRoutes.end() ? found : nullptr;
}

Json parameter_json(const percepta_option_info& option) {
  Json choices = Json::array();
  std::istringstream names(option.choices);
  for (std::string name; std::getline(names, name, '|');) choices.push_back(name);
  const std::array schemas{Json{{"type", "boolean"}},
                           Json{{"type", "integer"}, {"minimum", 0}},
                           Json{{"type", "number"}, {"minimum", 0}},
                           Json{{"enum", choices}},
                           Json{{"type", "string"}},
                           Json{{"type", "string"}}};
  return {{"name", option.name},
          {"in", "query"},
          {"description", option.help},
          {"schema", schemas.at(option.type)}};
}

/// Any web page can reach a server on loopback, by its own name or through the browser's forms. The
/// index is of private files, so without a key it is open only to programs on this machine and to
/// the server's own page.
void require_local_client(const Request& head) {
  const std::string host = lower_case(head.header("host"));
  const auto is_named = [&](const std::string& name) {
    return host == name || host.starts_with(name + ':');
  };
  // A browser sends no origin when it fetches a picture, but says whether the site is another.
  const std::string site = head.header("sec-fetch-site");
  const bool is_own_page_or_none =
      (!head.headers.contains("origin") || lower_case(head.header("origin")) == "http://" + host) &&
      (site.empty() || site == "none" || site == "same-origin");
  if (is_own_page_or_none && (is_named("localhost") || is_named("127.0.0.1") || is_named("[::1]")))
    return;
  throw Refusal(kUnauthorized,
                "without --api-key, the index is open only to programs that ask for localhost, and "
                "to the server's own page there");
}

/// Returns OpenAI's name for the kind of error.
std::string_view type_of(Status status) {
  if (status == kUnauthorized) return "authentication_error";
  if (status == kTooManyRequests) return "rate_limit_error";
  return status >= kInternalError ? "server_error" : "invalid_request_error";
}

}  // namespace

void Service::make_ready(Served model) {
  model_ = std::move(model);
  ready_since_ = std::time(nullptr);
  is_ready_ = true;
}

void Service::require_key(const Request& head) const {
  constexpr std::string_view kScheme = "bearer ";
  const std::string& key = settings_.api_key;
  const std::string given = head.header("authorization");
  if (key.empty() ||
      (given.size() == kScheme.size() + key.size() && lower_case(given).starts_with(kScheme) &&
       CRYPTO_memcmp(given.data() + kScheme.size(), key.data(), key.size()) == 0))
    return;
  throw Refusal(kUnauthorized, "the API key is missing or wrong; send `Authorization: Bearer KEY`");
}

void Service::screen(const Request& head) const {
  const RouteInfo* const info = route_of(head);
  if (info == nullptr) throw Refusal(kNotFound, "there is no such route; /openapi.json lists them");
  if (info->method != (head.method == "HEAD" ? "GET" : head.method))
    throw Refusal(kMethodNotAllowed, fmt::format("{} takes only {}", info->path, info->method));
  if (info->path.starts_with("/v1/")) require_key(head);
  if (!settings_.has_index && (info->route == Route::kOfIndex || info->route == Route::kPage))
    throw Refusal(kNotFound,
                  "this server has no index; start it with --index, or see /openapi.json");
  if (info->route == Route::kOfIndex && settings_.api_key.empty()) require_local_client(head);
  if (!is_ready_ && info->route != Route::kMetrics && info->route != Route::kOpenApi &&
      info->route != Route::kPage)
    throw Refusal(kUnavailable, "the model is still being loaded; try again");
  if (info->method == "POST") resources_.admission.require_room();
}

Reply Service::answer(Request& request) try {
  const RouteInfo& info = *route_of(request);
  switch (info.route) {
    case Route::kOfModel:
      return info.answer(*model_, request, resources_);
    case Route::kOfIndex: {
      Reply reply = info.answer(*model_, request, resources_);
      reply.headers.emplace("Cache-Control", "no-store");
      return reply;
    }
    case Route::kPage:
      return page_at(info.path);
    case Route::kModels:
      return list_models();
    case Route::kHealth:
      return {R"({"status":"ok"})"};
    case Route::kMetrics:
      return {resources_.metrics.to_text(is_ready_, resources_.admission.load()),
              "text/plain; version=0.0.4"};
    case Route::kOpenApi:
      break;
  }
  Json description = Json::parse(kDescription);
  description["info"]["version"] = percepta_version();
  for (const percepta_option_info& option : input_options())
    description["paths"]["/v1/rows"]["post"]["parameters"].push_back(parameter_json(option));
  return {to_text(description)};
} catch (const Error& error) {
  throw Refusal(status_of(error), error.what());
}

Reply Service::list_models() const {
  Json model{{"id", model_->name},
             {"object", "model"},
             {"created", ready_since_},
             {"owned_by", "percepta"}};
  const Encoder& encoder = model_->vectors ? *model_->vectors : model_->encoder;
  for (const auto& [name, modality] : modalities()) {
    if (const percepta_tower_info* tower = encoder.tower(modality))
      model["towers"][name] = tower_json(*tower);
  }
  model.update(engine_json(encoder));
  return {to_text({{"object", "list"}, {"data", Json::array({model})}})};
}

Reply Service::explain(const Request& request, const Refusal& refusal) const {
  const Status status = refusal.status();
  if (status == kInternalError) settings_.log_error(refusal.what());
  const Json error{{"message", refusal.what()},
                   {"type", type_of(status)},
                   {"param", nullptr},
                   {"code", nullptr}};
  Reply reply{.body = to_text({{"error", error}}), .status = status};
  if (status == kUnauthorized) reply.headers["WWW-Authenticate"] = "Bearer";
  if (status == kMethodNotAllowed) reply.headers["Allow"] = route_of(request)->method;
  if (status == kTooManyRequests || status == kUnavailable) reply.headers["Retry-After"] = "1";
  return reply;
}

void Service::record(const Request& request, Status status, double seconds) {
  const RouteInfo* const info = route_of(request);
  resources_.metrics.add_request(std::string(info != nullptr ? info->path : "other"), status,
                                 seconds);
}

}  // namespace percepta::server
