#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "os/os.h"

namespace percepta {

/// An open file, closed with its owner.
class File {
 public:
  File(std::filesystem::path path, os::Access access);
  static File for_reading(std::filesystem::path path);
  /// For a model. Does not wait for a writer if the path turns out to be a pipe, which then seems
  /// empty. Reading fails once the file has been written to, since its header no longer holds.
  static File for_seeking(std::filesystem::path path);

  using Reader = std::function<void(int64_t offset, int64_t count, void* out)>;
  /// One that is kept elsewhere. It has only a name, a size and `read_at`.
  static File remote(std::filesystem::path name, int64_t size, Reader reader);

  File(File&& other) noexcept;
  File& operator=(File&&) = delete;
  ~File();

  const std::filesystem::path& path() const { return path_; }
  int64_t size() const;

  /// Safe from several threads. Weights are read rather than mapped: the file's pages then never
  /// count beside their packed copy, and a file that shrinks gives an error instead of SIGBUS.
  void read_at(int64_t offset, int64_t count, void* out) const;
  /// Everything up to the end, unless that is more than `most` bytes. Pipes work too.
  std::optional<std::string> read_rest(int64_t most);
  void write(std::string_view bytes);
  void truncate();
  void sync();
  /// Waits for the advisory lock, which is held until the file is closed.
  void lock();

 private:
  File() = default;

  [[noreturn]] void report(std::string_view action) const;
  os::FileStatus status() const;

  std::filesystem::path path_;
  os::Handle handle_ = -1;
  std::optional<int64_t> opened_version_;
  int64_t remote_size_ = 0;
  Reader remote_reader_;
};

std::string read_file(const std::filesystem::path& path);

/// Afterwards `path` holds all that `fill` wrote or, on failure, whatever it held before.
void write_file(const std::filesystem::path& path, const std::function<void(File&)>& fill);
void write_file(const std::filesystem::path& path, std::initializer_list<std::string_view> parts);

}  // namespace percepta
