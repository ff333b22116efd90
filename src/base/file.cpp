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

constexpr std::string_view kDraftPrefix = ".percepta-";

/// Follows links, also one whose file does not exist yet.
fs::path followed(fs::path path) {
  constexpr int kMostLinks = 40;
  std::error_code is_no_link;
  for (int links = 0; links < kMostLinks; ++links) {
    const fs::path next = fs::read_symlink(path, is_no_link);
    if (is_no_link) break;
    path = path.parent_path() / next;
  }
  return path;
}

}  // namespace

File::File(fs::path path, os::Access access)
    : path_(std::move(path)), handle_(os::open(path_, access)) {
  if (handle_ < 0)
    report(access == os::Access::kCreate || access == os::Access::kAppend ? "write" : "open");
}

File File::for_reading(fs::path path) { return {std::move(path), os::Access::kRead}; }

File File::for_seeking(fs::path path) {
  File file(std::move(path), os::Access::kReadAtOnce);
  file.opened_version_ = file.status().modified;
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
  if (opened_version_ && *opened_version_ != status().modified)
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
    // The size is checked before appending, since growing past the limit would take twice the
    // memory.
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

void File::truncate(int64_t bytes) {
  if (!os::truncate(handle_, bytes)) report("write");
}

void File::sync() {
  if (!os::sync(handle_)) report("write");
}

void File::lock() {
  if (!os::lock(handle_)) report("lock");
}

bool File::is_in_place() const {
  const std::optional<os::FileStatus> named = os::status_of(path_);
  return named && named->inode == status().inode;
}

Draft::Draft(const fs::path& path, std::string name) : target_(followed(path)) {
  if (name.empty()) name = fmt::format("{:08x}", std::random_device()());
  draft_ = target_.parent_path() / fmt::format("{}{}.tmp", kDraftPrefix, name);
  std::error_code ignored;
  fs::remove(draft_, ignored);
  file_.path_ = path;
  file_.handle_ = os::open(draft_, os::Access::kCreate);
  if (file_.handle_ < 0) file_.report("write");
  if (const fs::file_status status = fs::status(target_, ignored); fs::exists(status))
    fs::permissions(draft_, status.permissions(), ignored);
}

Draft::~Draft() {
  std::error_code ignored;
  if (!draft_.empty()) fs::remove(draft_, ignored);
}

bool Draft::is_one(const fs::path& path) {
  return path.filename().string().starts_with(kDraftPrefix) && path.extension() == ".tmp";
}

void Draft::write(std::string_view bytes) {
  constexpr size_t kLargestSmallWrite = 1 << 20;
  unwritten_ += bytes;
  if (unwritten_.size() < kLargestSmallWrite) return;
  file_.write(unwritten_);
  unwritten_.clear();
}

void Draft::sync() {
  file_.write(std::exchange(unwritten_, {}));
  file_.sync();
}

void Draft::commit() {
  sync();
  std::error_code error;
  fs::rename(draft_, target_, error);
  if (error)
    throw Failure(Fault::kFile, file_.path().string(), "cannot write it: " + error.message(),
                  error);
  draft_.clear();
}

std::string read_file(const fs::path& path) {
  return File::for_reading(path).read_rest(std::numeric_limits<int64_t>::max()).value();
}

void write_file(const fs::path& path, const std::function<void(File&, const fs::path&)>& fill) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  if (os::names_descriptor(path) || (fs::exists(status) && !fs::is_regular_file(status))) {
    // A device, a pipe or the file behind standard output must not be replaced.
    File stream(path, os::Access::kWrite);
    return fill(stream, path);
  }
  Draft draft(path);
  fill(draft.file(), draft.path());
  draft.commit();
}

void write_file(const fs::path& path, std::initializer_list<std::string_view> parts) {
  write_file(path, [&](File& file, const fs::path& /*draft*/) {
    for (const std::string_view part : parts) file.write(part);
  });
}

}  // namespace percepta
