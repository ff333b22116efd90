// Embeds texts and pictures that come in JSON, as OpenAI's, Infinity's and vLLM's clients send
// them.
#include <fmt/ranges.h>

#include <algorithm>

#include "base/bytes.h"
#include "server/base64.h"
#include "server/routes.h"

namespace percepta::server {
namespace {

/// Turns the inputs of a request into plans.
class Reader {
 public:
  Reader(const Encoder& encoder, Batch& batch) : encoder_(encoder), batch_(batch) {}

  void read(const Json& body) {
    const Json& input = member(body, "input");
    const Json& messages = member(body, "messages");
    if (input.is_null() == messages.is_null())
      refuse("the body", "it must be an object with either input or messages");
    if (input.is_null()) return read_messages(messages);
    const std::string_view modality = choice_of(body, "modality", {"text", "image"});
    if (!input.is_array()) return read_item(input, "input", modality);
    if (input.empty()) refuse("input", "the list is empty");
    if (input.size() > kMostInputs && input.front().is_string())
      throw Refusal(kTooLarge, fmt::format("input: send at most {} at a time", kMostInputs));
    for (size_t i = 0; i < input.size(); ++i)
      read_item(input[i], fmt::format("input[{}]", i), modality);
  }

 private:
  void read_item(const Json& item, const std::string& name, std::string_view modality) {
    if (item.is_array() || item.is_number())
      refuse(name, "token ids would be another tokenizer's; send the text itself");
    const std::string_view text = string_in(item, name);
    const bool is_picture = modality.empty() ? is_data_url(text) : modality == "image";
    is_picture ? add_picture(name, text) : batch_.add_text(name, encoder_, text);
  }

  /// A conversation gives one vector, and so must hold one picture or one text.
  void read_messages(const Json& messages) {
    if (!messages.is_array()) refuse("messages", "it must be a list");
    std::vector<std::string_view> pictures;
    std::vector<std::string_view> texts;
    for (const Json& message : messages) {
      const Json& content = member(message, "content");
      if (!content.is_array()) {
        texts.push_back(string_in(content, "a message's content"));
        continue;
      }
      for (const Json& part : content) {
        if (choice_of(part, "type", {"text", "image_url"}) != "image_url") {
          texts.push_back(string_in(member(part, "text"), "a part's text"));
          continue;
        }
        const Json& link = member(part, "image_url");
        pictures.push_back(string_in(link.is_object() ? member(link, "url") : link, "image_url"));
      }
    }
    if (!pictures.empty()) std::erase(texts, "");
    if (pictures.size() + texts.size() != 1)
      refuse("messages", "this model embeds one picture or one text; send several as input");
    pictures.empty() ? batch_.add_text("messages", encoder_, texts.front())
                     : add_picture("messages", pictures.front());
  }

  void add_picture(const std::string& name, std::string_view url) {
    batch_.add_file(name, encoder_, bytes_of_data_url(url, name));
    const percepta_plan_info& info = batch_.plans().back().info();
    if (info.modality != PERCEPTA_PICTURE)
      refuse(name, "this is no picture; send clips and sound to /v1/rows");
    if (info.page_count > 1)
      refuse(name, "this document has a vector for each of its pages; send it to /v1/rows");
  }

  const Encoder& encoder_;
  Batch& batch_;
};

Encoder with_dimensions(const Encoder& encoder, const Json& dimensions) {
  if (dimensions.is_null()) return encoder;
  if (!dimensions.is_number_unsigned()) refuse("dimensions", "it must be a whole number");
  try {
    return encoder.with_named({{"dimensions", dimensions.dump()}});
  } catch (const Error& error) {
    throw Refusal(kBadRequest, error.what());
  }
}

}  // namespace

Reply embed(const Served& model, const Request& request, Resources& resources) {
  if (!model.vectors)
    refuse(model.name, "this model has no pooled vectors; ask /v1/rows for its rows");
  Batch batch(resources, request);
  bool is_base64 = false;
  {
    const Json body = parse_body(request.body);
    is_base64 = choice_of(body, "encoding_format", {"float", "base64"}) == "base64";
    Reader(with_dimensions(*model.vectors, member(body, "dimensions")), batch).read(body);
  }
  std::string data;
  size_t tokens = 0;
  size_t index = 0;
  for (const Rows& rows : batch.encode()) {
    const std::vector<float>& values = rows.values;
    const std::string_view bytes = as_chars(values);
    data += fmt::format(
        R"({}{{"object":"embedding","index":{},"embedding":{}}})", index > 0 ? "," : "", index,
        is_base64 ? '"' + to_base64(bytes) + '"' : fmt::format("[{}]", fmt::join(values, ",")));
    tokens += std::max<size_t>(1, batch.plans()[index++].info().token_count);
  }
  Json rest{{"model", model.name},
            {"usage", {{"prompt_tokens", tokens}, {"total_tokens", tokens}}}};
  if (!batch.warnings().empty()) rest["warnings"] = batch.warnings();
  return {.body = fmt::format(R"({{"object":"list","data":[{}],{})", data, to_text(rest).substr(1)),
          .claim = batch.claim()};
}

}  // namespace percepta::server
