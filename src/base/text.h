// This header needs no library, so the layers above the public interface may use it too.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

namespace percepta {

/// Folds ASCII letters only, so that the result does not depend on the locale.
inline std::string lower_case(std::string text) {
  for (char& c : text) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return text;
}

/// Returns a count with its noun, such as "1 input" or "2 inputs".
inline std::string counted(int64_t count, std::string_view noun) {
  return std::to_string(count).append(" ").append(noun).append(count == 1 ? "" : "s");
}

/// Returns the text without any of the characters of `junk` at its ends.
inline std::string_view trimmed(std::string_view text, std::string_view junk = " \t\r\n") {
  text.remove_prefix(std::min(text.find_first_not_of(junk), text.size()));
  return text.substr(0, text.find_last_not_of(junk) + 1);
}

/// Writes seconds as a player does: "0:07", "15:07" or "1:15:07".
inline std::string as_clock(double seconds) {
  const auto whole = static_cast<int64_t>(seconds > 0 && seconds < 1e12 ? seconds : 0);
  const auto padded = [](int64_t part) { return std::to_string(100 + part % 60).substr(1); };
  const std::string start = whole < 3600 ? std::to_string(whole / 60)
                                         : std::to_string(whole / 3600) + ':' + padded(whole / 60);
  return start + ':' + padded(whole);
}

/// Returns the text of an environment variable, or `fallback` if it is unset or empty.
inline std::string environment_text(const char* name, const std::string& fallback = "") {
  const char* const value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

}  // namespace percepta
