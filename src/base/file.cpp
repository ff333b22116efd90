#include "base/file.h"

#include <array>
#include <limits>
#include <random>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace percepta {
namespace {

namespace fs = std::filesystem;

/// Is removed unless it has been renamed.
struct Draft {
  fs::path path;

  ~Draft() {
    std::error_code ignored;
    fs::remove(path, ignored);
  }
};

}  // namespace

File::File(fs::path path, os::Access access)
    : path_(std::move(path)), handle_(os::open(path_, access)) {
  if (handle_ < 0)
    report(access == os::Access::kCreate || access == os::Access::kAppend ? "write" : "open");
}

File File::for_reading(fs::path path) { return {std::move(path), os::Access::kRead}; }

File File::for_seeking(fs::path path) {
  File file(std::move(path), os::Access::kReadAtOnce);
  file.opened_version_ = file.status().version;
  return file;
}

File File::remote(fs::path name, int64_t size, Reader reader) {
  File file;
  file.path_ = std::move(name);
  file.remote_size_ = size;
  file.remote_reader_ = std::move(reader);
  return file;
}

File::File(File&& other) noexcept
    : path_(std::move(other.path_)),
      handle_(std::exchange(other.handle_, -1)),
      opened_version_(other.opened_version_),
      remote_size_(other.remote_size_),
      remote_reader_(std::move(other.remote_reader_)) {}

File::~File() {
  if (handle_ >= 0) os::close(handle_);
}

void File::report(std::string_view action) const {
  const std::error_code error = os::last_error();
  throw Failure(Fault::kFile, path_.string(),
                fmt::format("cannot {} it: {}", action, error.message()), error);
}

os::FileStatus File::status() const {
  const std::optional<os::FileStatus> status = os::status_of(handle_);
  if (!status) report("examine");
  return *status;
}

int64_t File::size() const { return remote_reader_ ? remote_size_ : status().bytes; }

void File::read_at(int64_t offset, int64_t count, void* out) const {
  if (remote_reader_) return remote_reader_(offset, count, out);
  for (int64_t done = 0; done < count;) {
    const int64_t got =
        os::read_at(handle_, static_cast<char*>(out) + done, count - done, offset + done);
    if (got < 0) report("read");
    if (got == 0) {
      fail(Fault::kFile, "{}: the file became shorter while it was in use; open it again",
           path_.string());
    }
    done += got;
  }
  if (opened_version_ && *opened_version_ != status().version)
    fail(Fault::kFile, "{}: the file was written to while it was in use; open it again",
         path_.string());
}

std::optional<std::string> File::read_rest(int64_t most) {
  std::array<char, 1 << 16> chunk;
  if (size() > most) return std::nullopt;
  std::string bytes;
  bytes.reserve(std::max<int64_t>(size(), chunk.size()));
  while (true) {
    const int64_t got = os::read(handle_, chunk.data(), chunk.size());
    if (got < 0) report("read");
    if (got == 0) return bytes;
    // Before it is added, since growing past the limit would take twice the memory.
    if (std::ssize(bytes) + got > most) return std::nullopt;
    bytes.append(chunk.data(), got);
  }
}

void File::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const int64_t put = os::write(handle_, bytes.data(), std::ssize(bytes));
    if (put < 0) report("write");
    bytes.remove_prefix(put);
  }
}

void File::truncate() {
  if (!os::truncate(handle_)) report("write");
}

void File::sync() {
  if (!os::sync(handle_)) report("write");
}

void File::lock() {
  if (!os::lock(handle_)) report("lock");
}

std::string read_file(const fs::path& path) {
  return File::for_reading(path).read_rest(std::numeric_limits<int64_t>::max()).value();
}

void write_file(const fs::path& path, const std::function<void(File&)>& fill) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  if (os::names_descriptor(path) || (fs::exists(status) && !fs::is_regular_file(status))) {
    // A device, a pipe or the file behind standard output must not be replaced.
    File stream(path, os::Access::kWrite);
    return fill(stream);
  }

  const fs::path target = fs::exists(status) ? fs::canonical(path) : path;
  const Draft draft{target.parent_path() /
                    fmt::format(".percepta-{:08x}.tmp", std::random_device()())};
  try {
    File file(draft.path, os::Access::kCreate);
    if (fs::exists(status)) fs::permissions(draft.path, status.permissions(), ignored);
    fill(file);
    file.sync();
    fs::rename(draft.path, target);
  } catch (const Failure& failure) {
    const std::string_view message = failure.what();
    if (!message.starts_with(draft.path.string())) throw;
    fail(failure.fault(), "{}{}", path.string(), message.substr(draft.path.string().size()));
  } catch (const fs::filesystem_error& error) {
    fail(Fault::kFile, "{}: cannot write it: {}", path.string(), error.code().message());
  }
}

void write_file(const fs::path& path, std::initializer_list<std::string_view> parts) {
  write_file(path, [&](File& file) {
    for (const std::string_view part : parts) file.write(part);
  });
}

}  // namespace percepta
