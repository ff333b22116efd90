#pragma once

#include <cstdio>
#include <deque>
#include <filesystem>
#include <unordered_map>

#include "cli/console.h"

namespace percepta::cli {

/// With U+FFFD for what is not UTF-8.
std::string as_text(const std::string& bytes);
[[noreturn]] void cannot_write(const std::filesystem::path& path);

/// A job's manifest.jsonl. A result is appended as soon as its file is whole, so that a run may be
/// killed at any moment. `tidy` leaves one line for each input.
class Manifest {
 public:
  /// A file of rows, and the input as it was when they were made.
  struct Stored {
    std::string output;  ///< Within the job's folder.
    std::string stamp;   ///< Empty for what is no file, such as a pipe.
    std::string sha256;  ///< Empty in lines of the first release.
    uint64_t floats = 0;
    std::string description;  ///< The line's other fields, in JSON.
  };

  /// It is current if it has rows and no error. With neither, it has no line.
  struct Entry {
    std::string input;  ///< An absolute path.
    std::optional<Stored> rows;
    std::string error;

    bool is_current() const { return rows && error.empty(); }
    bool is_stale() const { return rows && !error.empty(); }
  };

  /// Fails if another run has it.
  explicit Manifest(const std::filesystem::path& path);

  bool is_empty() const { return std::filesystem::file_size(path_) == 0; }
  void read();

  /// In the order in which they came. They never move.
  std::deque<Entry>& entries() { return entries_; }
  /// Adds one if there is none.
  Entry& entry_of(const std::string& input);
  void append(const Entry& entry);
  /// Says that an entry has changed, for `tidy` to write.
  void touch() { is_tidy_ = false; }
  void tidy();

 private:
  using Stream = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

  Stream open_locked(const std::filesystem::path& path, const char* mode) const;
  void read_line(const Json& line);

  std::filesystem::path path_;
  /// The last is the file's. The others stay locked for a run that opened one just before it was
  /// replaced.
  std::vector<Stream> streams_;
  std::deque<Entry> entries_;
  std::unordered_map<std::string, Entry*> by_input_;
  bool is_tidy_ = true;
};

}  // namespace percepta::cli
