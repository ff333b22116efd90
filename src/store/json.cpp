#include "store/json.h"

#include <fmt/format.h>

#include <algorithm>

namespace percepta::store {

std::string to_text(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json parse_object(std::string_view text) {
  // Copying or printing a value recurses, so deep nesting would overflow the stack.
  constexpr int kDeepest = 64;
  bool is_too_deep = false;
  Json::parser_callback_t check_depth;
  if (std::ranges::count_if(text, [](char c) { return c == '[' || c == '{'; }) > kDeepest) {
    check_depth = [&](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
      is_too_deep |= depth > kDeepest;
      return !is_too_deep;
    };
  }
  Json value = Json::parse(text, check_depth, false);
  return value.is_object() && !is_too_deep ? std::move(value) : Json();
}

std::string as_utf8(const std::string& bytes) {
  const bool is_ascii = std::ranges::all_of(bytes, [](unsigned char c) { return c < 0x80; });
  return is_ascii ? bytes : Json::parse(std::string_view(to_text(bytes))).get<std::string>();
}

Json path_json(const std::string& path) {
  return as_utf8(path) == path ? Json(path)
                               : Json(std::vector<unsigned char>(path.begin(), path.end()));
}

std::string path_in(const Json& value) {
  if (!value.is_array()) return value.get<std::string>();
  const auto bytes = value.get<std::vector<unsigned char>>();
  return {bytes.begin(), bytes.end()};
}

Json input_json(const std::string& path) {
  Json line{{"input", path}};
  if (Json exact = path_json(path); exact.is_array()) line["input_bytes"] = std::move(exact);
  return line;
}

std::string input_in(const Json& line) {
  return path_in(line.at(line.contains("input_bytes") ? "input_bytes" : "input"));
}

std::string to_hex(uint64_t number) { return fmt::format("{:016x}", number); }

std::optional<uint64_t> hex_in(const Json& line, const char* key) {
  if (!line.contains(key)) return std::nullopt;
  return std::stoull(line[key].get<std::string>(), nullptr, 16);
}

}  // namespace percepta::store
