#pragma once

#include <deque>
#include <filesystem>
#include <unordered_map>

#include "cli/console.h"
#include "cli/stream.h"

namespace percepta::cli {

/// With U+FFFD for what is not UTF-8.
std::string as_text(const std::string& bytes);
/// With `input_bytes` beside it, if the path is not UTF-8.
Json input_json(const std::string& path);
/// The path that such fields name.
std::string input_in(const Json& line);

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
    /// In bytes, where the output is shared with other inputs and so has no header.
    std::optional<uint64_t> offset;

    uint64_t bytes() const { return floats * sizeof(float); }
  };

  /// It is current if it has rows and no error. With neither, it has no line.
  struct Entry {
    std::string input;  ///< An absolute path.
    std::optional<Stored> rows;
    std::string error;

    bool is_current() const { return rows && error.empty(); }
    bool is_stale() const { return rows && !error.empty(); }
  };

  enum class Access { kRead, kWrite };

  /// To write, it fails if another run has it.
  Manifest(const std::filesystem::path& folder, Access access);
  static constexpr std::string_view kName = "manifest.jsonl";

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
