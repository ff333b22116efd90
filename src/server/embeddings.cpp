// The routes that take texts and pictures in JSON, as OpenAI's, Infinity's and vLLM's clients send
// them.
#include <fmt/ranges.h>

#include <algorithm>

#include "base/bytes.h"
#include "server/base64.h"
#include "server/routes.h"

namespace percepta::server {
namespace {

constexpr size_t kMostInputs = 2048;  // As at OpenAI.

[[noreturn]] void refuse(const std::string& name, std::string_view why) {
  throw Refusal(kBadRequest, fmt::format("{}: {}", name, why));
}

/// A tree takes many times the bytes of its text, and so its size is bounded as it grows.
Json parse(const std::string& body) try {
  constexpr int kDeepest = 16;
  size_t events = 0;
  return Json::parse(body, [&](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (depth > kDeepest) refuse("the body", "its JSON nests too deeply");
    if (++events <= 32 * kMostInputs) return true;
    throw Refusal(kTooLarge, fmt::format("the body has too many values; send at most {} inputs, "
                                         "as strings rather than token ids",
                                         kMostInputs));
  });
} catch (const Json::parse_error& error) {
  refuse("the body", fmt::format("it is not JSON in UTF-8, at byte {}", error.byte));
} catch (const Json::exception&) {
  refuse("the body", "it has a number that is out of range");
}

/// Null if it is absent.
const Json& member(const Json& object, const char* key) {
  static const Json kAbsent;
  return object.contains(key) ? object[key] : kAbsent;
}

std::string_view string_in(const Json& value, const std::string& name) {
  if (!value.is_string()) refuse(name, "it must be a string");
  return value.get_ref<const std::string&>();
}

/// Of a string that may be absent.
std::string_view choice_of(const Json& body, const char* key,
                           const std::vector<std::string_view>& choices) {
  if (member(body, key).is_null()) return {};
  const std::string_view chosen = string_in(body[key], key);
  if (std::ranges::count(choices, chosen) == 0)
    refuse(key, fmt::format("it must be {}", fmt::join(choices, " or ")));
  return chosen;
}

/// Nothing unless it is a data URL in base64.
std::optional<std::string_view> payload_of(std::string_view url) {
  const std::string_view head = url.substr(0, url.find(','));
  if (!head.starts_with("data:") || !head.ends_with(";base64") || head == url) return std::nullopt;
  return url.substr(head.size() + 1);
}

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
    const bool is_picture = modality.empty() ? payload_of(text).has_value() : modality == "image";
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
    const std::optional<std::string_view> payload = payload_of(url);
    if (!payload) {
      refuse(name,
             "this server opens no link or path; send the picture as data:image/jpeg;base64,...");
    }
    const std::optional<std::string> bytes = from_base64(*payload);
    if (!bytes) refuse(name, "its data is not standard, padded base64");
    batch_.add_file(name, encoder_, *bytes);
    if (batch_.plans().back().info().modality != PERCEPTA_PICTURE)
      refuse(name, "this is no picture; send clips and sound to /v1/rows");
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
    const Json body = parse(request.body);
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

Reply search_index(const Served& model, const Request& request, Resources& resources) {
  constexpr int kUsualHits = 10;
  constexpr int kMostHits = 10'000;
  if (!model.index) throw Refusal(kNotFound, "this server has no index; start it with --index");
  const Json body = parse(request.body);
  const Json count = member(body, "k").is_null() ? Json(kUsualHits) : body["k"];
  if (!count.is_number_integer() || count < 1 || count > kMostHits)
    refuse("k", fmt::format("it must be a whole number from 1 to {}", kMostHits));
  if (member(body, "input").is_array()) refuse("input", "give one text or one picture");
  const Encoder encoder = model.vectors.value().with_named({{"prompt", "query"}});
  Batch batch(resources, request);
  Reader(encoder, batch).read(body);
  const std::vector<Rows> query = batch.encode();
  Json reply{{"object", "list"}, {"data", Json::array()}, {"model", model.name}};
  for (const Hit& hit : model.index->search(encoder, query.front().values, count.get<size_t>()))
    reply["data"].push_back(hit_json(hit, *batch.plans().front().info().tower));
  if (!batch.warnings().empty()) reply["warnings"] = batch.warnings();
  return {.body = to_text(reply), .claim = batch.claim()};
}

}  // namespace percepta::server
