// What Linux and macOS do alike.
#include <dlfcn.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <climits>

#include "os/os.h"

namespace percepta::os {
namespace {

template <class Call>
auto uninterrupted(Call call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

int descriptor_of(Handle file) { return static_cast<int>(file); }

/// macOS refuses to move more in one call.
size_t at_most_int(int64_t count) { return std::min<int64_t>(count, INT_MAX); }

int flags_of(Access access) {
  switch (access) {
    case Access::kRead:
      break;
    case Access::kReadAtOnce:
      return O_RDONLY | O_NONBLOCK;
    case Access::kWrite:
      return O_WRONLY;
    case Access::kCreate:
      return O_WRONLY | O_CREAT | O_EXCL | O_APPEND;
    case Access::kAppend:
      return O_RDWR | O_CREAT | O_APPEND;
  }
  return O_RDONLY;
}

std::optional<int> descriptor_named_by(std::filesystem::path path) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  for (int links = 0; links < kMostLinks && !error; ++links) {
    const std::string name = path.filename();
    int number = 0;
    if (std::from_chars(name.data(), name.data() + name.size(), number).ptr ==
            name.data() + name.size() &&
        std::filesystem::equivalent(path.parent_path(), "/dev/fd", error))
      return number;
    path = path.parent_path() / std::filesystem::read_symlink(path, error);
  }
  return std::nullopt;
}

FileStatus converted(const struct stat& status) {
  const auto nanoseconds = [](const timespec& time) {
    return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000U + time.tv_nsec);
  };
#ifdef __APPLE__
  const std::pair times(status.st_mtimespec, status.st_ctimespec);
#else
  const std::pair times(status.st_mtim, status.st_ctim);
#endif
  return {status.st_size, nanoseconds(times.first), nanoseconds(times.second), status.st_ino,
          S_ISREG(status.st_mode)};
}

}  // namespace

std::tm local_time(int64_t seconds) {
  const auto time = static_cast<std::time_t>(seconds);
  std::tm fields{};
  ::localtime_r(&time, &fields);
  return fields;
}

int64_t process_id() { return ::getpid(); }

void call_after_fork(void (*handler)()) { ::pthread_atfork(nullptr, nullptr, handler); }

int64_t page_bytes() { return ::sysconf(_SC_PAGESIZE); }

std::byte* map_pages(int64_t bytes) {
  constexpr int64_t kHugePage = 2 << 20;
  const int64_t slack = bytes >= kHugePage ? kHugePage : 0;
  void* mapping =
      ::mmap(nullptr, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;

  auto* start = static_cast<std::byte*>(mapping);
  if (slack == 0) return start;
  const int64_t head = (kHugePage - reinterpret_cast<intptr_t>(mapping) % kHugePage) % kHugePage;
  if (head > 0) ::munmap(start, head);
  start += head;
  ::munmap(start + bytes, slack - head);
#ifdef MADV_HUGEPAGE
  ::madvise(start, bytes, MADV_HUGEPAGE);
#endif
  return start;
}

void unmap_pages(std::byte* pages, int64_t bytes) { ::munmap(pages, bytes); }

void discard_pages(std::byte* pages, int64_t bytes) {
  // A new mapping frees the old pages at once on every system, which no advice does on macOS.
  // If it fails, they are merely kept.
  [[maybe_unused]] const void* const same =
      ::mmap(pages, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
}

void* find_function(const void* user, const char* name) {
  Dl_info place{};
  void* const library =
      ::dladdr(user, &place) != 0 ? ::dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  if (library == nullptr) return ::dlsym(RTLD_DEFAULT, name);
  void* const function = ::dlsym(library, name);
  ::dlclose(library);
  return function;
}

void keep_library_loaded(const void* code) {
  Dl_info place{};
  if (::dladdr(code, &place) != 0) ::dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
}

std::error_code last_error() { return {errno, std::generic_category()}; }

bool is_over_quota(std::error_code error) { return error.value() == EDQUOT; }

bool names_descriptor(const std::filesystem::path& path) {
  return descriptor_named_by(path).has_value();
}

Handle open(const std::filesystem::path& path, Access access) {
  // Linux would open the descriptor's file anew, and write over its start.
  if (const auto number = access == Access::kWrite ? descriptor_named_by(path) : std::nullopt)
    return ::fcntl(*number, F_DUPFD_CLOEXEC, 0);
  return uninterrupted([&] { return ::open(path.c_str(), flags_of(access) | O_CLOEXEC, 0666); });
}

void close(Handle file) { ::close(descriptor_of(file)); }

std::optional<FileStatus> status_of(Handle file) {
  struct stat status{};
  if (::fstat(descriptor_of(file), &status) != 0) return std::nullopt;
  return converted(status);
}

std::optional<FileStatus> status_of(const std::filesystem::path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return std::nullopt;
  return converted(status);
}

int64_t read(Handle file, void* out, int64_t count) {
  return uninterrupted([&] { return ::read(descriptor_of(file), out, at_most_int(count)); });
}

int64_t read_at(Handle file, void* out, int64_t count, int64_t offset) {
  return uninterrupted(
      [&] { return ::pread(descriptor_of(file), out, at_most_int(count), offset); });
}

int64_t write(Handle file, const void* bytes, int64_t count) {
  return uninterrupted([&] { return ::write(descriptor_of(file), bytes, at_most_int(count)); });
}

bool truncate(Handle file, int64_t bytes) { return ::ftruncate(descriptor_of(file), bytes) == 0; }

bool sync(Handle file) { return ::fsync(descriptor_of(file)) == 0; }

bool lock(Handle file) {
  return uninterrupted([&] { return ::flock(descriptor_of(file), LOCK_EX); }) == 0;
}

bool try_lock(Handle file) {
  return ::flock(descriptor_of(file), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

bool matches_glob(const std::string& pattern, const std::string& text) {
  return ::fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}

std::optional<std::filesystem::path> certificate_bundle() {
  for (const char* path : {
           "/etc/ssl/certs/ca-certificates.crt",                 // Debian, Ubuntu, Arch, Gentoo
           "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Fedora, RHEL
           "/etc/ssl/ca-bundle.pem",                             // SUSE
           "/etc/ssl/cert.pem",                                  // macOS, Alpine
       }) {
    if (::access(path, R_OK) == 0) return path;
  }
  return std::nullopt;
}

}  // namespace percepta::os
