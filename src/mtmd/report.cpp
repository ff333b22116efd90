#include "mtmd/report.h"

#include <array>
#include <cstdio>
#include <cstring>
#include <mutex>

#include "mtmd/functions.h"

namespace percepta::mtmd {
namespace {

struct Listener {
  ggml_log_callback callback = nullptr;
  void* user = nullptr;
};

std::mutex listener_mutex;
Listener listener;

}  // namespace

void report(ggml_log_level level, std::string_view message) noexcept {
  // Nothing is allocated, since the message may be that memory has run out.
  std::array<char, 2048> line{"percepta: "};
  const size_t start = std::strlen(line.data());
  line[start + message.copy(&line[start], line.size() - start - 2)] = '\n';
  log_text(level, line.data());
}

void log_text(ggml_log_level level, const char* text) noexcept {
  const std::scoped_lock lock(listener_mutex);
  if (listener.callback != nullptr) return listener.callback(level, text, listener.user);
  std::fputs(text, stderr);  // As mtmd.h promises.
}

void own::mtmd_log_set(ggml_log_callback callback, void* user) {
  const std::scoped_lock lock(listener_mutex);
  listener = {callback, user};
}

void own::mtmd_helper_log_set(ggml_log_callback callback, void* user) {
  own::mtmd_log_set(callback, user);
}

}  // namespace percepta::mtmd
