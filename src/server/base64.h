#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace percepta::server {

std::string to_base64(std::string_view bytes);
/// Returns nothing unless the text is base64, in the standard or the URL-safe alphabet, with or
/// without padding. It may have line breaks and spaces.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace percepta::server
