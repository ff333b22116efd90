#pragma once

#include <ggml.h>

namespace percepta::backends::ggml {

/// Keeps ggml from printing on this thread, but not on those of a host that uses ggml too.
class Quiet {
 public:
  Quiet() {
    [[maybe_unused]] static const bool kInstalled = [] {
      ggml_log_get(&host().log, &host().user);
      ggml_log_set(log, nullptr);
      return true;
    }();
    ++depth();
  }
  Quiet(const Quiet&) = delete;
  Quiet& operator=(const Quiet&) = delete;
  ~Quiet() { --depth(); }

 private:
  struct Logger {
    ggml_log_callback log = nullptr;
    void* user = nullptr;
  };

  static Logger& host() {
    static Logger logger;
    return logger;
  }
  static int& depth() {
    thread_local int count = 0;
    return count;
  }
  static void log(ggml_log_level level, const char* text, void* /*user*/) {
    if (depth() == 0 && host().log != nullptr) host().log(level, text, host().user);
  }
};

}  // namespace percepta::backends::ggml
