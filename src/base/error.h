#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace percepta {

/// Whose problem a failure is. The C API turns each into a status code.
enum class Fault { kArgument, kModel, kInput, kFile, kNetwork, kMemory, kCancelled, kInternal };

/// The one exception that the library throws internally. It never crosses the C API.
class Failure : public std::runtime_error {
 public:
  Failure(Fault fault, const std::string& message) : std::runtime_error(message), fault_(fault) {}
  Fault fault() const { return fault_; }

 private:
  Fault fault_;
};

/// A message is one line: the file, the cause and, where there is one, the remedy.
template <class... Args>
[[noreturn]] void fail(Fault fault, fmt::format_string<Args...> message, Args&&... args) {
  throw Failure(fault, fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace percepta
