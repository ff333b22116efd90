#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/file.h"

namespace percepta {

/// An input's bytes. A file stays on disk until it is held, so that its header can be judged
/// before the rest is read.
class Content {
 public:
  /// The most that is taken from a pipe, or held of a file.
  static constexpr int64_t kMostHeld = int64_t{1} << 31;

  explicit Content(std::string bytes)
      : bytes_(std::make_shared<const std::string>(std::move(bytes))), size_(std::ssize(*bytes_)) {}
  static Content of_file(const std::filesystem::path& path);

  int64_t size() const { return size_; }
  /// Returns how many bytes there were.
  int64_t read(int64_t offset, int64_t capacity, void* out) const;
  /// Brings it all into memory, where later changes to the file cannot reach it.
  void hold();
  /// Empty unless it is held.
  std::string_view held() const { return *bytes_; }
  /// Empty if it is held.
  std::filesystem::path path() const { return file_ ? file_->path() : std::filesystem::path(); }
  /// Gives this content again later, and meanwhile keeps no file open, since a process may have
  /// only so many. It fails if the file has changed by then.
  std::function<Content()> for_later() const;

 private:
  std::shared_ptr<File> file_;
  std::shared_ptr<const std::string> bytes_;
  int64_t size_;
};

/// A place in some content, for the callbacks of C libraries: both calls return -1 on failure.
class Cursor {
 public:
  explicit Cursor(const Content& content) : content_(content) {}

  int64_t size() const { return content_.size(); }
  int64_t read(void* out, int64_t capacity) noexcept;
  /// As lseek(2).
  int64_t seek(int64_t offset, int whence) noexcept;

 private:
  const Content& content_;
  int64_t position_ = 0;
};

}  // namespace percepta
