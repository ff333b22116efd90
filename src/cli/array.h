// A job's rows as one array: NAME.npy, and NAME.jsonl, whose line i names the input of row i.
#pragma once

#include "cli/packed_rows.h"

namespace percepta::cli {

/// Of the files of rows that Percepta writes, in both formats.
inline constexpr int64_t kHeaderBytes = 128;

struct ArrayFiles {
  std::filesystem::path array;

  std::filesystem::path list() const {
    return std::filesystem::path(array).replace_extension(".jsonl");
  }
  /// The job from which both are written.
  std::filesystem::path job() const { return array.string() + ".job"; }

  /// Whether such a list lies beside the array.
  bool has_list() const;
  /// Fails if a file that is no such list has the list's name.
  void protect_other_list() const;
  /// Writes the current rows, or returns false if there are none. At no moment does a list lie
  /// beside another array than its own. `settings` are the job's.
  bool write(Manifest& manifest, const PackedRows& rows, const Json& settings) const;
  void remove() const;
};

/// The list's lines for a current entry, one for each of its rows.
std::string lines_for(const Manifest::Entry& entry, const Json& settings);

struct ArrayShape {
  int64_t rows = 0;
  int64_t width = 0;
};
/// Fails unless it is a matrix of floats, whose values follow at `kHeaderBytes`.
ArrayShape read_shape(const Stream& array);

}  // namespace percepta::cli
