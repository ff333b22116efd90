#include "base/content.h"

#include <algorithm>
#include <cstdio>
#include <mutex>

#include "base/error.h"

namespace percepta {
namespace {

[[noreturn]] void refuse_size() {
  fail(Fault::kInput, "an image, or an input from a pipe, may have at most {} GiB",
       Content::kMostHeld >> 30);
}

}  // namespace

Content Content::of_file(const std::filesystem::path& path) {
  Content content("");
  content.file_ = std::make_shared<File>(File::for_reading(path));
  content.size_ = content.file_->size();
  if (content.size_ > 0 && std::filesystem::is_regular_file(path)) return content;
  std::optional<std::string> all = content.file_->read_rest(kMostHeld);
  if (!all) refuse_size();
  return Content(std::move(*all));
}

int64_t Content::read(int64_t offset, int64_t capacity, void* out) const {
  const int64_t count = std::min(capacity, size_ - offset);
  if (count <= 0) return 0;
  if (file_) {
    file_->read_at(offset, count, out);
  } else {
    bytes_->copy(static_cast<char*>(out), count, offset);
  }
  return count;
}

void Content::hold() {
  if (!file_) return;
  if (size_ > kMostHeld) refuse_size();
  // Copies share the file, so its own position is not used.
  std::string all(size_, '\0');
  file_->read_at(0, size_, all.data());
  *this = Content(std::move(all));
}

std::function<Content()> Content::for_later() const {
  if (!file_) return [held = *this] { return held; };
  const auto time_of = [](const std::filesystem::path& path) {
    std::error_code ignored;
    return std::filesystem::last_write_time(path, ignored);
  };
  const std::filesystem::path path = std::filesystem::absolute(file_->path());
  struct Shared {
    std::mutex mutex;
    std::weak_ptr<File> file;  // Readers at the same time share it.
  };
  return [=, size = size_, time = time_of(path), shared = std::make_shared<Shared>()] {
    const std::scoped_lock lock(shared->mutex);
    Content content("");
    content.file_ = shared->file.lock();
    if (!content.file_)
      shared->file = content.file_ = std::make_shared<File>(File::for_seeking(path));
    content.size_ = content.file_->size();
    if (content.size_ != size || time_of(path) != time)
      fail(Fault::kInput, "the file changed while it was read; try again");
    return content;
  };
}

int64_t Cursor::read(void* out, int64_t capacity) noexcept try {
  const int64_t count = content_.read(position_, capacity, out);
  position_ += count;
  return count;
} catch (...) {
  return -1;
}

int64_t Cursor::seek(int64_t offset, int whence) noexcept {
  const int64_t origin = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? position_ : size();
  if (__builtin_add_overflow(origin, offset, &offset) || offset < 0) return -1;
  return position_ = offset;
}

}  // namespace percepta
