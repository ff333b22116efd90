#include "server/service.h"

#include <fmt/format.h>

#include <sstream>

#include "server/page.h"

namespace percepta::server {
namespace {

constexpr std::string_view kDescription =
#include <openapi.json.inc>
    ;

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

Reply describe_routes(const Request& /*request*/) {
  Json description = Json::parse(kDescription);
  description["info"]["version"] = percepta_version();
  for (const percepta_option_info& option : input_options())
    description["paths"]["/v1/rows"]["post"]["parameters"].push_back(parameter_json(option));
  return {to_text(description)};
}

}  // namespace

std::vector<Route> Service::routes() {
  using enum Route::Audience;
  const auto if_ready = [this] { require_ready(); };
  const auto of_model = [&](std::string_view path, Answer answer) -> Route {
    return {"POST", path, kKeyHolders,
            [this, answer](const Request& request) { return answer_with_model(answer, request); },
            if_ready};
  };
  const auto of_index = [&](std::string_view method, std::string_view path,
                            Answer answer) -> Route {
    // A browser sends no key when it fetches a file, so the file's signed id stands in for it.
    return {method, path, path.starts_with("/files/") ? kTrustedClients : kKeyHolders,
            [this, answer](const Request& request) {
              Reply reply = answer_with_model(answer, request);
              reply.headers.emplace("Cache-Control", "no-store");
              return reply;
            },
            [this] {
              require_index();
              require_ready();
            }};
  };
  const auto of_page = [&](std::string_view path, Route::Audience audience) -> Route {
    return {"GET", path, audience, [path](const Request& /*request*/) { return page_at(path); },
            [this] { require_index(); }};
  };
  const auto list_models = [this](const Request& /*request*/) -> Reply {
    return {to_text({{"object", "list"}, {"data", Json::array({model_json()})}})};
  };
  const auto tell_health = [](const Request& /*request*/) { return Reply{R"({"status":"ok"})"}; };
  const auto tell_metrics = [this](const Request& /*request*/) {
    return resources_.metrics.reply(is_ready_, resources_.admission.load());
  };
  return {of_model("/v1/embeddings", embed),
          of_model("/v1/rows", encode_rows),
          of_index("POST", "/v1/search", search_index),
          of_index("GET", "/v1/index", describe_index),
          of_index("GET", "/v1/duplicates", list_duplicates),
          of_index("GET", "/files/thumbnail", send_thumbnail),
          of_index("GET", "/files/preview", send_preview),
          of_index("GET", "/files/original", send_original),
          of_page("/", kPublic),
          of_page("/page.js", kTrustedClients),
          of_page("/page.css", kTrustedClients),
          {"GET", "/v1/models", kKeyHolders, list_models, if_ready},
          {"GET", "/v1/models/{id}", kKeyHolders,
           [this](const Request& request) { return find_model(request); }, if_ready},
          {"GET", "/health", kTrustedClients, tell_health, if_ready},
          {"GET", "/metrics", kTrustedClients, tell_metrics},
          {"GET", "/openapi.json", kTrustedClients, describe_routes}};
}

void Service::make_ready(Served model) {
  model_ = std::move(model);
  ready_since_ = std::time(nullptr);
  is_ready_ = true;
}

void Service::require_ready() const {
  if (!is_ready_) throw Refusal(kUnavailable, "the model is still being loaded; try again");
}

void Service::require_index() const {
  if (has_index_) return;
  throw Refusal(kNotFound, "this server has no index; start it with --index, or see /openapi.json");
}

/// The library's errors name the model by its path, which is no business of a client's.
Reply Service::answer_with_model(Answer answer, const Request& request) const {
  const auto without_folder = [&](std::string message) {
    if (!model_->source.starts_with('/')) return message;
    for (size_t at = 0; (at = message.find(model_->source, at)) != std::string::npos;
         at += model_->name.size())
      message.replace(at, model_->source.size(), model_->name);
    return message;
  };
  try {
    return answer(*model_, request, resources_);
  } catch (const Refusal& refusal) {
    throw Refusal(refusal.status(), without_folder(refusal.what()));
  } catch (const Error& error) {
    throw Refusal(status_of(error), without_folder(error.what()));
  }
}

Json Service::model_json() const {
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
  return model;
}

Reply Service::find_model(const Request& request) const {
  constexpr std::string_view kBefore = "/models/";
  if (request.path.substr(request.path.find(kBefore) + kBefore.size()) != model_->name)
    throw Refusal(kNotFound, fmt::format("this server's only model is {}", model_->name));
  return {to_text(model_json())};
}

}  // namespace percepta::server
