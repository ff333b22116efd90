// The JSON of a job's files and of an array's list.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>

namespace percepta::store {

using Json = nlohmann::ordered_json;

/// Writes the value on one line, with U+FFFD for the bytes of a string that are not UTF-8.
std::string to_text(const Json& value);
/// Returns null unless the text is a JSON object that nests no more deeply than Percepta's do.
Json parse_object(std::string_view text);

/// Replaces what is not UTF-8 by U+FFFD.
std::string as_utf8(const std::string& bytes);
/// A path is a string or, if it is not UTF-8, a list of bytes.
Json path_json(const std::string& path);
std::string path_in(const Json& value);

/// A line's field `input`, with `input_bytes` beside it if the path is not UTF-8.
Json input_json(const std::string& path);
std::string input_in(const Json& line);

std::string to_hex(uint64_t number);
/// Returns nothing if the line lacks the field.
std::optional<uint64_t> hex_in(const Json& line, const char* key);

}  // namespace percepta::store
