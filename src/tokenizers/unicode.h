// ICU's operations, on UTF-8.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace percepta::tokenizers {

bool is_utf8(std::string_view bytes);
/// The bytes of each code point.
std::vector<std::string_view> characters_of(std::string_view text);
std::string utf8_of(char32_t code_point);

std::string to_nfc(std::string_view text);
/// As Python does it, with a final sigma at the end of a word.
std::string to_lower(std::string_view text);
/// As Hugging Face's tokenizers do it, each character without regard to its neighbours.
std::string to_lower_each(std::string_view text);

/// Every match of a regular expression, in order.
std::vector<std::string> find_all(std::string_view pattern, std::string_view text);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

}  // namespace percepta::tokenizers
