#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

namespace percepta {

/// Whose problem a failure is. The C API turns each into a status code.
enum class Fault { kArgument, kModel, kInput, kFile, kNetwork, kMemory, kCancelled, kInternal };

/// The one exception that the library throws internally. It never crosses the C API.
class Failure : public std::runtime_error {
 public:
  Failure(Fault fault, const std::string& message) : std::runtime_error(message), fault_(fault) {}
  /// A failure of one input or file, whose message is "INPUT: CAUSE".
  Failure(Fault fault, std::string_view input, std::string_view cause,
          std::error_code system_error = {})
      : std::runtime_error(fmt::format("{}: {}", input, cause)),
        fault_(fault),
        input_size_(input.size()),
        system_error_(system_error) {}

  Fault fault() const { return fault_; }
  /// The name of the input or file that failed. Empty if the failure is not of a single one.
  std::string_view input() const { return {what(), input_size_}; }
  /// The message without that name.
  std::string_view cause() const { return what() + (input_size_ > 0 ? input_size_ + 2 : 0); }
  /// What the operating system reported, if it was the cause.
  std::error_code system_error() const { return system_error_; }

 private:
  Fault fault_;
  size_t input_size_ = 0;
  std::error_code system_error_;
};

/// The cause and the remedy, after the name of an input that ran out of memory.
inline constexpr const char* kInputNeedsMemory =
    "there is not enough memory for it; free some, or give a smaller input";

/// A message is one line: the file, the cause and, where there is one, the remedy.
template <class... Args>
[[noreturn]] void fail(Fault fault, fmt::format_string<Args...> message, Args&&... args) {
  throw Failure(fault, fmt::format(message, std::forward<Args>(args)...));
}

/// The message of a failure that was kept for later.
inline std::string message_of(const std::exception_ptr& failure) try {
  std::rethrow_exception(failure);
} catch (const std::exception& error) {
  return error.what();
}

/// Runs `body`, and puts `name` before the message of any fault that it finds with an input.
template <class Body>
auto with_input_name(const std::string& name, const Body& body) try {
  return body();
} catch (const Failure& failure) {
  if (failure.fault() != Fault::kInput) throw;
  throw Failure(Fault::kInput, name, failure.what());
}

}  // namespace percepta
