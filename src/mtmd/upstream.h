// llama.cpp's own libmtmd, "upstream" here, which lies beside the libllama that the program loaded.
#pragma once

#include <mtmd-helper.h>

#include <memory>
#include <string>

namespace percepta::mtmd::upstream {

/// Why it cannot be used, or nothing if it can. The first call loads it.
const std::string& absence();

/// Its function of the same name as ours. Throws if there is none.
void* counterpart(void* ours);

/// It calls its own functions by name, and in a program that links to ours, those calls reach ours.
/// While this lives, they are passed back.
class Running {
 public:
  Running() { ++depth_; }
  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;
  ~Running() { --depth_; }

  static bool on_this_thread() { return depth_ > 0; }

 private:
  static inline thread_local int depth_ = 0;
};

/// Any handles must be its own.
template <auto& Function, class... Arguments>
auto call(Arguments... arguments) {
  static auto* const kTheirs =
      reinterpret_cast<decltype(&Function)>(counterpart(reinterpret_cast<void*>(&Function)));
  const Running running;
  return kTheirs(arguments...);
}

template <auto& Free>
struct Freeing {
  void operator()(auto* handle) const { call<Free>(handle); }
};

template <class Declared, auto& Free>
using Owned = std::unique_ptr<Declared, Freeing<Free>>;

}  // namespace percepta::mtmd::upstream
