// libmtmd's calls say why they failed in its log.
#pragma once

#include <ggml.h>

#include <stdexcept>
#include <string>

namespace percepta::mtmd {

/// One line, marked as Percepta's.
void report(ggml_log_level level, std::string_view message) noexcept;
/// Exactly this text.
void log_text(ggml_log_level level, const char* text) noexcept;

/// What `body` returns or, if it throws, `failure`.
template <class Body>
std::invoke_result_t<Body> or_else(std::invoke_result_t<Body> failure, const Body& body) noexcept {
  try {
    return body();
  } catch (const std::exception& error) {
    report(GGML_LOG_LEVEL_ERROR, error.what());
    return failure;
  }
}

inline void require(bool holds, const std::string& otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

}  // namespace percepta::mtmd
