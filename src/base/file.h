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
  /// Does not wait for a writer if the path turns out to be a pipe, which then seems empty. Reading
  /// fails once the file has been written to, since a header that was read no longer holds.
  static File for_seeking(std::filesystem::path path);

  using Reader = std::function<void(int64_t offset, int64_t count, void* out)>;
  /// A file that is kept elsewhere has only a name, a size and `read_at`.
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
  void truncate(int64_t bytes = 0);
  void sync();
  /// Waits for the advisory lock, which is held until the file is closed.
  void lock();
  /// Takes that lock unless another handle has it.
  bool try_lock() const { return os::try_lock(handle_); }
  /// Whether the path still leads to this file, and not to one that has replaced it.
  bool is_in_place() const;

 private:
  friend class Draft;

  File() = default;

  [[noreturn]] void report(std::string_view action) const;
  os::FileStatus status() const;

  std::filesystem::path path_;
  os::Handle handle_ = -1;
  std::optional<int64_t> opened_version_;
  int64_t remote_size_ = 0;
  Reader remote_reader_;
};

/// The next content of a file, which takes its place only once it is whole. The file keeps its
/// permissions, and a link to it stays a link. Failures name the file, and not its draft.
class Draft {
 public:
  /// A caller that holds a lock gives a `name`, so that it overwrites a killed run's draft.
  explicit Draft(const std::filesystem::path& path, std::string name = "");
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  /// Whether the name is that of a draft, which a killed program may have left.
  static bool is_one(const std::filesystem::path& path);

  /// Where the content is until it is committed.
  const std::filesystem::path& path() const { return draft_; }
  /// The file that will be replaced, with links followed.
  const std::filesystem::path& target() const { return target_; }
  File& file() { return file_; }
  /// Collects small writes.
  void write(std::string_view bytes);
  /// Waits until the disk has all of the content.
  void sync();
  void commit();

 private:
  std::filesystem::path target_;
  std::filesystem::path draft_;
  File file_;
  std::string unwritten_;
};

std::string read_file(const std::filesystem::path& path);

/// Afterwards `path` holds all that `fill` wrote or, on failure, whatever it held before.
/// Until then the content is at the path that `fill` is given.
void write_file(const std::filesystem::path& path,
                const std::function<void(File&, const std::filesystem::path&)>& fill);
void write_file(const std::filesystem::path& path, std::initializer_list<std::string_view> parts);

}  // namespace percepta
