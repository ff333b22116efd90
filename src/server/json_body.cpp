#include "server/json_body.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "server/base64.h"
#include "server/message.h"

namespace percepta::server {

void refuse(const std::string& name, std::string_view why) {
  throw Refusal(kBadRequest, fmt::format("{}: {}", name, why));
}

/// A tree takes many times the bytes of its text, and so its size is bounded as it grows.
Json parse_body(const std::string& body) try {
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

const Json& member(const Json& object, const char* key) {
  static const Json kAbsent;
  return object.contains(key) ? object[key] : kAbsent;
}

std::string_view string_in(const Json& value, const std::string& name) {
  if (!value.is_string()) refuse(name, "it must be a string");
  return value.get_ref<const std::string&>();
}

std::string_view choice_of(const Json& body, const char* key,
                           const std::vector<std::string_view>& choices) {
  if (member(body, key).is_null()) return {};
  const std::string_view chosen = string_in(body[key], key);
  if (std::ranges::count(choices, chosen) == 0)
    refuse(key, fmt::format("it must be {}", fmt::join(choices, " or ")));
  return chosen;
}

bool is_data_url(std::string_view text) {
  const std::string_view head = text.substr(0, text.find(','));
  return head.starts_with("data:") && head.ends_with(";base64") && head != text;
}

std::string bytes_of_data_url(std::string_view url, const std::string& name) {
  if (!is_data_url(url))
    refuse(name,
           "this server opens no link or path; send the picture as data:image/jpeg;base64,...");
  std::optional<std::string> bytes = from_base64(url.substr(url.find(',') + 1));
  if (!bytes) refuse(name, "its data is not standard, padded base64");
  return *std::move(bytes);
}

}  // namespace percepta::server
