#include "mtmd/report.h"

#include <fmt/format.h>
#include <mtmd-helper.h>

#include <array>
#include <cstdio>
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
  std::array<char, 2048> line{};
  fmt::format_to_n(line.begin(), line.size() - 1, "percepta: {}\n", message);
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
