// Files that the command writes itself.
#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <string_view>

namespace percepta::cli {

[[noreturn]] void cannot_write(const std::filesystem::path& path);
[[noreturn]] void cannot_read(const std::filesystem::path& path);

/// An open file, whose failures name it.
class Stream {
 public:
  /// `mode` is that of fopen(3).
  Stream(std::filesystem::path path, const char* mode);

  const std::filesystem::path& path() const { return path_; }
  int64_t size() const;
  /// Whether its path still leads to it.
  bool is_in_place() const;
  /// Safe from several threads. Fails if the file ends first.
  void read_at(int64_t offset, int64_t count, void* out) const;
  /// It reaches the system at once, and so outlives a kill.
  void write(std::string_view bytes);
  /// The same within the process, until `sync`.
  void buffer(std::string_view bytes);
  /// Waits until the disk has it all.
  void sync();
  /// Takes the advisory lock, unless another process has it.
  bool try_lock();
  void rename(const std::filesystem::path& to);

 private:
  int descriptor() const { return ::fileno(file_.get()); }

  std::filesystem::path path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

}  // namespace percepta::cli
