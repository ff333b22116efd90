#include "server/immich/immich.h"

#include <fmt/ranges.h>

#include "server/inputs.h"

namespace percepta::server {
namespace {

std::optional<Forwarder> forwarder_of(const Settings& settings) {
  return settings.forward_url.empty() ? std::nullopt : std::optional(Forwarder(settings));
}

/// Immich's own service looks at the text only if there is no image.
Item take_item(Fields form, percepta_modality modality) {
  const bool is_image = modality == PERCEPTA_PICTURE;
  const char* const name = is_image ? "image" : "text";
  if (!form.contains(name) || form.contains("image") != is_image) {
    throw Refusal(kBadRequest, is_image ? "the form must have an image"
                                        : "the form must have a text, and no image");
  }
  return {name, is_image, std::move(form[name])};
}

}  // namespace

ImmichService::ImmichService(const Settings& settings, const Options& options, Resources& resources)
    : resources_(resources), forwarder_(forwarder_of(settings)), towers_(settings, options) {}

std::vector<Route> ImmichService::routes() {
  using enum Route::Audience;
  const auto always = [](const Reply& reply) {
    return [reply](const Request& /*request*/) { return reply; };
  };
  const auto tell_metrics = [this](const Request& /*request*/) {
    return resources_.metrics.reply(true, resources_.admission.load());
  };
  return {{"POST", "/predict", kKeyHolders,
           [this](const Request& request) { return predict(request); }},
          {"GET", "/ping", kTrustedClients, always({"pong", "text/plain; charset=utf-8"})},
          {"GET", "/", kTrustedClients, always({R"({"message":"Immich ML"})"})},
          {"GET", "/metrics", kTrustedClients, tell_metrics}};
}

Reply ImmichService::predict(const Request& request) {
  // The tower is declared first, so that it counts as in use until the batch's plan has gone.
  std::shared_ptr<const Encoder> tower;
  Batch batch(resources_, request);
  Fields form = request.read_form();
  const Entries entries = Entries::parse(form["entries"]);
  const auto forward = [&] {
    Reply reply = forwarder_.value().forward(request);
    reply.claim = batch.claim();
    return reply;
  };
  if (!entries.modality) {
    if (!forwarder_) {
      throw Refusal(kNotImplemented,
                    entries.lack + "; start it with --forward and the URL of Immich's own service");
    }
    return forward();
  }
  const Item item = take_item(std::move(form), *entries.modality);
  if (item.is_file && !is_picture(item.content))
    refuse(item.name, "this is not an image; choose JPEG or WebP for Immich's previews");
  try {
    tower = towers_.use(entries.model, *entries.modality, request);
  } catch (const Error& error) {
    // Some repositories have their weights only as a pickle, which Percepta does not read.
    if (!forwarder_ || error.status() != PERCEPTA_ERROR_MODEL) throw;
    return forward();
  }
  const percepta_plan_info& info = Inputs(*tower, batch).add(item);
  if (info.rows != 1) refuse(item.name, "it has several pages; send one image");
  // Immich hands the string to PostgreSQL as it is.
  Json reply{{"clip", fmt::format("[{}]", fmt::join(batch.encode().front().values, ","))}};
  if (item.is_file)
    reply.update({{"imageHeight", info.picture_height}, {"imageWidth", info.picture_width}});
  return {.body = to_text(reply), .claim = batch.claim()};
}

}  // namespace percepta::server
