#pragma once

#include <deque>
#include <unordered_map>

#include "store/entry.h"

namespace percepta::store {

/// A job's manifest.jsonl. An entry is appended as soon as its rows are written, so that a run may
/// be killed at any moment. The last line of an input counts, and `save` leaves only that.
class Manifest {
 public:
  static constexpr std::string_view kName = "manifest.jsonl";

  /// Reading changes nothing on disk. A writer makes the file if need be, and holds its lock, which
  /// is the whole job's; it fails if another run has that.
  enum class Access { kRead, kWrite };
  Manifest(const fs::path& folder, Access access);

  void read();
  bool has_lines() const { return file_ && file_->size() > 0; }
  bool has_rows() const;

  /// The entries are in the order in which they came, and never move.
  std::deque<Entry>& entries() { return entries_; }
  const std::deque<Entry>& entries() const { return entries_; }
  /// Null if the input has neither rows nor an error.
  Entry* find(std::string_view input);
  /// Adds an entry if there is none.
  Entry& entry_of(const std::string& input);
  /// Gives the entry another path, which no other may have.
  void rename(Entry& entry, std::string input);

  /// An empty error makes the entry current, or removes it if it has no rows.
  void set_error(Entry& entry, const std::string& error);
  void append(const Entry& entry);
  /// Notes that an entry has changed, for `save` to write.
  void mark_changed() { has_changes_ = true; }
  /// Replaces the file if that is needed to leave one true line for each entry.
  void save();

 private:
  fs::path path_;
  std::optional<File> file_;
  std::deque<Entry> entries_;
  std::unordered_map<std::string_view, Entry*> by_input_;  ///< The keys point into the entries.
  bool has_changes_ = false;
};

}  // namespace percepta::store
