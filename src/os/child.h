// A child process, and the channel of bytes between it and its parent.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

namespace percepta::os {

/// A path by which the running program can be started again.
std::filesystem::path own_program();

class Channel {
 public:
  /// Starts `program` with one argument, and returns null with `last_error` set if it cannot. The
  /// child's output is discarded, and the signals that ask its parent to stop do not reach it.
  /// Destroying the channel kills the child.
  static std::unique_ptr<Channel> to_child(const std::filesystem::path& program,
                                           const std::string& argument);
  /// Returns the child's end, which is its standard input, or null if that is no channel.
  static std::unique_ptr<Channel> to_parent();
  virtual ~Channel() = default;

  /// `send` and `receive` move up to `count` bytes, and return how many. That is 0 if none could be
  /// moved within `timeout`, and negative if the other side has ended.
  virtual int64_t send(const void* bytes, int64_t count, std::chrono::milliseconds timeout) = 0;
  virtual int64_t receive(void* out, int64_t count, std::chrono::milliseconds timeout) = 0;
};

}  // namespace percepta::os
