// This header needs no library, so the layers above the public interface may use it too.
#pragma once

#include <string>

namespace percepta {

/// Folds ASCII letters only, so that the result does not depend on the locale.
inline std::string lower_case(std::string text) {
  for (char& c : text) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return text;
}

}  // namespace percepta
