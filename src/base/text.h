// This header needs no library, so the layers above the public interface may use it too.
#pragma once

#include <cstdlib>
#include <string>

namespace percepta {

/// Folds ASCII letters only, so that the result does not depend on the locale.
inline std::string lower_case(std::string text) {
  for (char& c : text) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return text;
}

/// Returns the text of an environment variable, or `fallback` if it is unset or empty.
inline std::string environment_text(const char* name, const std::string& fallback = "") {
  const char* const value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

}  // namespace percepta
