// Paths as a job stores them, and the stamps by which it notices that a file has changed.
#pragma once

#include <filesystem>
#include <string>

namespace percepta::store {

namespace fs = std::filesystem;

/// The name of standard input among a job's inputs.
inline constexpr std::string_view kStandardInput = "-";

/// Links are not resolved, since that would lead away from the names that the user knows.
std::string absolute_path(const std::string& path);
/// Whether `path` is `folder` or lies below it. Both are absolute and normal.
bool lies_in(std::string_view path, std::string_view folder);
/// The folder that holds an absolute path, or nothing for the root.
std::string_view parent_of(std::string_view path);
std::string_view file_name_of(std::string_view path);
/// Whether there is no such file. A file that merely cannot be examined is not gone.
bool is_gone(const std::string& path);

/// What the file system says of a file. Both fields are empty for what is no regular file.
struct Stamp {
  /// The size and the modification time, which a copy may keep.
  std::string size_and_time;
  /// The inode and its ctime, which any change replaces. It is empty if the file was changed so
  /// lately that a further change might get the same ctime.
  std::string inode;

  /// No further change need be feared of a file that the job itself has just written.
  enum class Writer { kAnyone, kThisJob };
  static Stamp of(const std::string& path, Writer writer = Writer::kAnyone);
  /// Stands for the stamp of any file that has not changed since `time`, in nanoseconds.
  static Stamp before(int64_t time);

  bool is_file() const { return !size_and_time.empty(); }
  std::string_view size() const;
  /// Whether the file is certain to be as it was at the `earlier` stamp.
  bool proves_unchanged_since(const Stamp& earlier) const;
  /// Whether nothing says that it has changed. This must do where no digest was stored.
  bool agrees_with(const Stamp& earlier) const;
  bool operator==(const Stamp&) const = default;
};

}  // namespace percepta::store
