#include "cli/stream.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "percepta/percepta.hpp"

namespace percepta::cli {

namespace fs = std::filesystem;

void cannot_write(const fs::path& path) {
  throw std::system_error(errno, std::generic_category(), path.string() + ": cannot write it");
}

void cannot_read(const fs::path& path) {
  throw std::system_error(errno, std::generic_category(), path.string() + ": cannot read it");
}

Stream::Stream(fs::path path, const char* mode)
    : path_(std::move(path)), file_(std::fopen(path_.c_str(), mode), std::fclose) {
  if (!file_) mode[0] == 'r' ? cannot_read(path_) : cannot_write(path_);
}

int64_t Stream::size() const {
  struct stat status{};
  if (::fstat(descriptor(), &status) != 0) cannot_read(path_);
  return status.st_size;
}

bool Stream::is_in_place() const {
  struct stat opened{};
  struct stat named{};
  return ::fstat(descriptor(), &opened) == 0 && ::stat(path_.c_str(), &named) == 0 &&
         opened.st_ino == named.st_ino;
}

void Stream::read_at(int64_t offset, int64_t count, void* out) const {
  for (int64_t done = 0; done < count;) {
    const ssize_t got =
        ::pread(descriptor(), static_cast<char*>(out) + done, count - done, offset + done);
    if (got < 0) cannot_read(path_);
    if (got == 0) {
      throw Error(
          PERCEPTA_ERROR_FILE,
          path_.string() + ": it is cut short; run the `percepta encode` that wrote it again");
    }
    done += got;
  }
}

void Stream::buffer(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size()) cannot_write(path_);
}

void Stream::write(std::string_view bytes) {
  buffer(bytes);
  if (std::fflush(file_.get()) != 0) cannot_write(path_);
}

void Stream::sync() {
  if (std::fflush(file_.get()) != 0 || ::fsync(descriptor()) != 0) cannot_write(path_);
}

bool Stream::try_lock() {
  return ::flock(descriptor(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

void Stream::rename(const fs::path& to) {
  if (std::rename(path_.c_str(), to.c_str()) != 0) cannot_write(to);
  path_ = to;
}

}  // namespace percepta::cli
