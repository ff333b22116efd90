#include "server/embedding_request.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/bytes.h"
#include "base/numbers.h"
#include "server/base64.h"
#include "server/message.h"

namespace percepta::server {
namespace {

/// `model`, `user`, `priority` and `request_id` change no reply, nor do the last two, which are for
/// a chat template.
const std::vector<std::string_view>& known_fields() {
  static const std::vector<std::string_view> kFields{"input",
                                                     "messages",
                                                     "modality",
                                                     "encoding_format",
                                                     "embed_dtype",
                                                     "endianness",
                                                     "dimensions",
                                                     "normalize",
                                                     "prompt_name",
                                                     "truncate_prompt_tokens",
                                                     "truncation_side",
                                                     "add_special_tokens",
                                                     "model",
                                                     "user",
                                                     "priority",
                                                     "request_id",
                                                     "add_generation_prompt",
                                                     "continue_final_message"};
  return kFields;
}

VectorFormat format_of(const Json& body) {
  using enum VectorFormat::Type;
  const std::string_view type = choice_of(body, "embed_dtype", {"float32", "float16", "bfloat16"});
  return {.is_base64 = choice_of(body, "encoding_format", {"float", "base64"}) == "base64",
          .type = type == "float16"    ? kFloat16
                  : type == "bfloat16" ? kBfloat16
                                       : kFloat32,
          .is_big_endian = choice_of(body, "endianness", {"native", "little", "big"}) == "big"};
}

NamedOptions options_of(const Json& body) {
  NamedOptions options;
  if (const Json& dimensions = member(body, "dimensions"); !dimensions.is_null()) {
    if (!dimensions.is_number_unsigned()) refuse("dimensions", "it must be a whole number");
    options["dimensions"] = dimensions.dump();
  }
  if (!flag_of(body, "normalize", true)) options["normalize"] = "false";
  if (const Json& prompt = member(body, "prompt_name"); !prompt.is_null()) {
    options["prompt"] = string_in(prompt, "prompt_name");
    if (options["prompt"].find('\0') != std::string::npos)
      refuse("prompt_name", "it has a null character");
  }
  return options;
}

/// vLLM's fields for the tokenizer are taken where they ask for what the model does anyway.
void require_usual_tokenizing(const Json& body, int context_length) {
  const Json& most = member(body, "truncate_prompt_tokens");
  if (!most.is_null() && !(most.is_number_integer() && (most == -1 || most >= context_length))) {
    refuse("truncate_prompt_tokens",
           fmt::format("this model truncates a text only at {} tokens; leave this field out",
                       context_length));
  }
  choice_of(body, "truncation_side", {"right"});
  if (!flag_of(body, "add_special_tokens", true) && !member(body, "input").is_null())
    refuse("add_special_tokens", "this model always adds its special tokens; leave this field out");
}

template <class Number>
std::string bytes_of(std::span<const float> vector, Number (*convert)(float), bool is_big_endian) {
  std::string bytes;
  for (const float value : vector) {
    bytes += as_chars(std::array{convert(value)});
    if (is_big_endian) std::reverse(bytes.end() - sizeof(Number), bytes.end());
  }
  return bytes;
}

}  // namespace

std::string VectorFormat::to_json(std::span<const float> vector) const {
  if (!is_base64) return fmt::format("[{}]", fmt::join(vector, ","));
  const std::string bytes = type == Type::kFloat16 ? bytes_of(vector, to_f16, is_big_endian)
                            : type == Type::kBfloat16
                                ? bytes_of(vector, to_bf16, is_big_endian)
                                : bytes_of(vector, +[](float x) { return x; }, is_big_endian);
  return '"' + to_base64(bytes) + '"';
}

EmbeddingRequest::EmbeddingRequest(Json body, int context_length) : body_(std::move(body)) {
  require_known_members(body_, "the body", known_fields());
  if (member(body_, "input").is_null() == member(body_, "messages").is_null())
    refuse("the body", "it must have either input or messages");
  require_usual_tokenizing(body_, context_length);
  const std::string_view modality = choice_of(body_, "modality", {"text", "image"});
  if (!modality.empty()) modality_ = modality == "text" ? Stated::kLiteralText : Stated::kPicture;
  format_ = format_of(body_);
  options_ = options_of(body_);
}

void EmbeddingRequest::for_each_item(const std::function<void(const Item&)>& use) const {
  const Json& input = member(body_, "input");
  if (input.is_null()) return use(item_of_messages(body_["messages"]));
  if (!input.is_array()) return use(item_of(input, "input"));
  if (input.empty()) refuse("input", "the list is empty");
  if (input.size() > kMostInputs && (input.front().is_string() || input.front().is_object()))
    throw Refusal(kTooLarge, fmt::format("input: send at most {} at a time", kMostInputs));
  for (size_t i = 0; i < input.size(); ++i) use(item_of(input[i], fmt::format("input[{}]", i)));
}

Item EmbeddingRequest::item_of_string(const Json& value, const std::string& name,
                                      Stated stated) const {
  if (modality_ != Stated::kNothing) {
    if (stated != Stated::kNothing &&
        (stated == Stated::kPicture) != (modality_ == Stated::kPicture))
      refuse(name, "it does not match the request's modality; leave that field out");
    stated = modality_;
  }
  return item_in(string_in(value, name), name, stated, R"(add "modality": "text")");
}

/// An item is a string, one of Jina's objects, or a part of a message.
Item EmbeddingRequest::item_of(const Json& value, const std::string& name) const {
  if (value.is_array() || value.is_number()) {
    refuse(name, fmt::format("token ids would be another tokenizer's; send the text itself ({})",
                             kCureForTokenIds));
  }
  if (!value.is_object()) return item_of_string(value, name, Stated::kNothing);
  const std::string_view type = choice_of(value, "type", {"text", "image_url", "image"});
  require_known_members(value, name, {"text", "image", "image_url", "type"});
  const auto has = [&](const char* key) { return !member(value, key).is_null(); };
  if (std::ranges::count_if(std::array{"text", "image", "image_url"}, has) != 1 ||
      (!type.empty() && (type == "text") != has("text")))
    refuse(name, "it must have one of text, image and image_url, as its type says");
  if (has("text")) return item_of_string(value["text"], name, Stated::kText);
  const Json& picture = value[has("image") ? "image" : "image_url"];
  return item_of_string(picture.is_object() ? member(picture, "url") : picture, name,
                        Stated::kPicture);
}

/// A conversation gives one vector, and so must hold one picture or one text.
Item EmbeddingRequest::item_of_messages(const Json& messages) const {
  if (!messages.is_array()) refuse("messages", "it must be a list");
  std::vector<const Json*> parts;
  for (const Json& message : messages) {
    const Json& content = member(message, "content");
    if (!content.is_string() && !content.is_array())
      refuse("messages", "each must have content, as a string or a list");
    // Iterating over a string gives that string.
    for (const Json& part : content) parts.push_back(&part);
  }
  // vLLM's clients send an empty text beside a picture.
  const auto is_empty = [](const Json* part) {
    const Json& text = member(*part, "type") == "text" ? member(*part, "text") : *part;
    return text.is_string() && text.get_ref<const std::string&>().empty();
  };
  if (!std::ranges::all_of(parts, is_empty)) std::erase_if(parts, is_empty);
  if (parts.size() != 1)
    refuse("messages", "this model embeds one image or one text; list several under input");
  return item_of(*parts.front(), "messages");
}

}  // namespace percepta::server
