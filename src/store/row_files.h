// The files in a job's folder that hold its rows.
#pragma once

#include "store/manifest.h"

namespace percepta::store {

uint64_t checksum_of_rows(std::span<const float> values);

/// Reads rows, and changes nothing. Safe from several threads.
class RowReader {
 public:
  /// Opens the manifest's packed file now, since a run may replace it.
  RowReader(fs::path folder, const Manifest& manifest, bool is_pooled);

  /// Whether every packed file that the manifest names was there.
  bool has_found_all() const { return has_found_all_; }
  /// Returns nothing if the rows are missing, or not as they were written.
  std::optional<std::vector<float>> read(const StoredRows& rows) const;
  std::vector<float> read_or_fail(const StoredRows& rows) const;

 protected:
  /// The job alternates between these two files, so that a crash while compacting loses nothing.
  static constexpr std::array<std::string_view, 2> kPackedNames{"rows-a.f32", "rows-b.f32"};

  fs::path folder_;
  std::array<std::optional<File>, 2> packed_;

 private:
  bool is_pooled_;
  bool has_found_all_ = true;
};

/// Writes rows too: into a file for each input or, in the `format` "packed", all into one file of
/// floats, which only grows until it is compacted.
class RowFiles : public RowReader {
 public:
  RowFiles(const fs::path& folder, const Manifest& manifest, std::string format, bool is_pooled);

  bool is_packed() const { return format_ == "packed"; }
  std::string extension() const { return '.' + format_; }

  /// Sets `is_damaged`, and stores the checksum of rows that had none. Returns whether the entry's
  /// line has changed. An input's own file is read only if its stamp has changed.
  bool verify(StoredRows& rows) const;
  /// Writes the values to the `output` of `rows`, or appends them, and notes where they are.
  void write(std::span<const float> values, StoredRows& rows);
  /// Gives packed rows that were never written a place, and a checksum that nothing there has.
  void point_nowhere(StoredRows& rows) const;
  /// Deletes an input's own file, and the folders that this leaves empty.
  void remove(const StoredRows& rows) const;
  /// Waits until the disk has the packed rows.
  void sync();
  /// Frees the room of packed rows that no entry names.
  void compact(Manifest& manifest);

 private:
  File& open_packed(size_t index);

  std::string format_;
  size_t current_ = 0;  ///< The packed file to which rows are appended.
};

}  // namespace percepta::store
