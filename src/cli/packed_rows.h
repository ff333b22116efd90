#pragma once

#include "cli/manifest.h"

namespace percepta::cli {

/// The rows of all a job's inputs in one file of floats, which only grows. The manifest says where
/// each input's lie, and is written after them, so that a run may be killed at any moment.
class PackedRows {
 public:
  /// The manifest forgets the rows that are no longer there.
  PackedRows(const std::filesystem::path& folder, Manifest& manifest);

  /// Sets the `output` and the `offset` of `stored`.
  void append(const Rows& rows, Manifest::Stored& stored);
  std::string read(const Manifest::Stored& stored) const;
  /// Frees the room of rows that the manifest no longer names. The others move to a new file, so
  /// that the old one holds until the manifest has been replaced.
  void compact();

 private:
  Manifest& manifest_;
  Stream file_;
};

}  // namespace percepta::cli
