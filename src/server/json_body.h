// Reads the fields of a request's JSON. Whatever is wrong with one is refused by the field's name.
#pragma once

#include "describe/json.h"

namespace percepta::server {

using namespace describe;  // NOLINT(google-build-using-namespace): every route writes JSON.

inline constexpr size_t kMostInputs = 2048;  // OpenAI has the same limit.

[[noreturn]] void refuse(const std::string& name, std::string_view why);

Json parse_body(const std::string& body);
/// Returns null if the member is absent.
const Json& member(const Json& object, const char* key);
std::string_view string_in(const Json& value, const std::string& name);
/// Returns "" if the member is absent.
std::string_view choice_of(const Json& body, const char* key,
                           const std::vector<std::string_view>& choices);

/// Whether the text is a data URL in base64.
bool is_data_url(std::string_view text);
std::string bytes_of_data_url(std::string_view url, const std::string& name);

}  // namespace percepta::server
