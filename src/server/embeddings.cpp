// Embeds the texts and pictures of a request, and replies as OpenAI's API does.
#include <fmt/format.h>

#include <algorithm>

#include "server/embedding_request.h"
#include "server/inputs.h"
#include "server/routes.h"

namespace percepta::server {

Reply embed(const Served& model, const Request& request, Resources& resources) {
  // A number takes up to 16 characters in the reply, which is copied once as it grows.
  constexpr double kReplyBytesPerNumber = 32;
  if (!model.vectors)
    refuse(model.name, "this model has no pooled embeddings; ask /v1/rows for its rows");
  Batch batch(resources, request);
  VectorFormat format;
  {
    const percepta_tower_info* const of_text = model.vectors->info().text;
    const EmbeddingRequest asked(parse_counted(request, batch),
                                 of_text != nullptr ? of_text->context_length : 0);
    format = asked.format();
    const Encoder encoder = model.vectors->with_named(asked.options());
    Inputs inputs(encoder, batch);
    asked.for_each_item([&](const Item& item) {
      const auto width = static_cast<double>(inputs.add_text_or_picture(item).width);
      batch.claim()->add({.bytes = kReplyBytesPerNumber * width});
    });
  }
  std::string reply = R"({"object":"list","data":[)";
  size_t tokens = 0;
  size_t index = 0;
  for (const Rows& rows : batch.encode()) {
    reply += fmt::format(R"({}{{"object":"embedding","index":{},"embedding":{}}})",
                         index > 0 ? "," : "", index, format.to_json(rows.values));
    tokens += std::max<size_t>(1, batch.plans()[index++].info().token_count);
  }
  Json rest{{"model", model.name},
            {"usage", {{"prompt_tokens", tokens}, {"total_tokens", tokens}}}};
  if (!batch.warnings().empty()) rest["warnings"] = batch.warnings();
  reply += "]," + to_text(rest).substr(1);
  return {.body = std::move(reply), .claim = batch.claim()};
}

}  // namespace percepta::server
