#include "mtmd/report.h"

#include <mtmd-helper.h>

#include <array>
#include <cstdio>
#include <cstring>
#include <mutex>

namespace percepta::mtmd {
namespace {

struct Listener {
  ggml_log_callback callback = nullptr;
  void* user = nullptr;
};

std::mutex mutex;
Listener listener;

}  // namespace

void report(ggml_log_level level, std::string_view message) noexcept {
  // Nothing is allocated, since the message may be that memory has run out.
  std::array<char, 2048> line{"percepta: "};
  const size_t start = std::strlen(line.data());
  line[start + message.copy(&line[start], line.size() - start - 2)] = '\n';
  const std::scoped_lock lock(mutex);
  if (listener.callback != nullptr) return listener.callback(level, line.data(), listener.user);
  std::fputs(line.data(), stderr);  // As mtmd.h promises.
}

}  // namespace percepta::mtmd

void mtmd_log_set(ggml_log_callback log_callback, void* user_data) {
  const std::scoped_lock lock(percepta::mtmd::mutex);
  percepta::mtmd::listener = {log_callback, user_data};
}

void mtmd_helper_log_set(ggml_log_callback log_callback, void* user_data) {
  mtmd_log_set(log_callback, user_data);
}
