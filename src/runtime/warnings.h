#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

namespace percepta::runtime {

/// The warnings about one input. Safe from several threads, since encoding may add to them.
class Warnings {
 public:
  explicit Warnings(std::function<void(std::string_view)> log) : log_(std::move(log)) {}

  /// Logs and keeps the message, unless the input has had it already.
  void add(std::string_view message) {
    std::unique_lock lock(mutex_);
    if (std::ranges::count(messages_, message) > 0) return;
    messages_.emplace_back(message);
    lock.unlock();
    log_(message);
  }
  /// Null past the last warning.
  const char* at(size_t index) const {
    const std::scoped_lock lock(mutex_);
    return index < messages_.size() ? messages_[index].c_str() : nullptr;
  }

  void end_planning() { from_planning_ = messages_.size(); }
  /// The warnings that arose while the input was encoded, which a cache must keep with its rows.
  std::vector<std::string> from_encoding() const {
    const std::scoped_lock lock(mutex_);
    return {messages_.begin() + static_cast<ptrdiff_t>(from_planning_), messages_.end()};
  }

 private:
  std::function<void(std::string_view)> log_;
  mutable std::mutex mutex_;
  std::deque<std::string> messages_;  ///< A deque keeps them in place, for `at`'s callers.
  size_t from_planning_ = 0;
};

}  // namespace percepta::runtime
