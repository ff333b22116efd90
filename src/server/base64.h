#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace percepta::server {

std::string to_base64(std::string_view bytes);
/// Nothing if it is not base64. Line breaks are allowed.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace percepta::server
