#include "store/paths.h"

#include <fmt/format.h>

#include <chrono>

#include "os/os.h"

namespace percepta::store {
namespace {

constexpr std::string_view kBefore = "before ";

int64_t last_number_in(const std::string& text) {
  return std::strtoll(text.c_str() + (text.rfind(' ') + 1), nullptr, 10);
}

/// A file system counts time in ticks of a few milliseconds or, like FAT, of two seconds.
bool is_within_a_tick(int64_t time) {
  using namespace std::chrono_literals;
  const std::chrono::nanoseconds since_1970(time);
  const auto age = std::chrono::system_clock::now().time_since_epoch() - since_1970;
  return std::chrono::abs(age) < (since_1970 % 1s == 0s ? 2000ms : 20ms);
}

}  // namespace

std::string absolute_path(const std::string& path) {
  if (path == kStandardInput) return path;
  const fs::path whole = fs::absolute(path).lexically_normal();
  return (whole.has_filename() ? whole : whole.parent_path()).generic_string();
}

bool lies_in(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) &&
         (path.size() == folder.size() || folder.ends_with('/') || path[folder.size()] == '/');
}

std::string_view parent_of(std::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos || path.size() == 1) return {};
  return path.substr(0, std::max<size_t>(slash, 1));
}

std::string_view file_name_of(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool is_gone(const std::string& path) {
  std::error_code error;
  return path != kStandardInput && fs::status(path, error).type() == fs::file_type::not_found;
}

Stamp Stamp::of(const std::string& path, Writer writer) {
  const std::optional<os::FileStatus> status = os::status_of(path);
  if (path == kStandardInput || !status || !status->is_regular) return {};
  return {fmt::format("{} {}", status->bytes, status->modified),
          writer == Writer::kAnyone && is_within_a_tick(status->changed)
              ? ""
              : fmt::format("{} {}", status->inode, status->changed)};
}

Stamp Stamp::before(int64_t time) { return {fmt::format("{}{}", kBefore, time)}; }

std::string_view Stamp::size() const {
  return std::string_view(size_and_time).substr(0, size_and_time.find(' '));
}

bool Stamp::proves_unchanged_since(const Stamp& earlier) const {
  return !inode.empty() && *this == earlier;
}

bool Stamp::agrees_with(const Stamp& earlier) const {
  if (!earlier.size_and_time.starts_with(kBefore)) return size_and_time == earlier.size_and_time;
  return !inode.empty() && std::max(last_number_in(size_and_time), last_number_in(inode)) <=
                               last_number_in(earlier.size_and_time);
}

}  // namespace percepta::store
