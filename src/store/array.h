// A job's rows as one array: NAME.npy, and NAME.jsonl, whose line i names the input of row i.
#pragma once

#include "base/error.h"
#include "formats/npy.h"
#include "store/row_files.h"
#include "store/settings.h"

namespace percepta::store {

struct ArrayFiles {
  fs::path array;

  /// A link to an array stands for that array, unless it has a list or a job of its own.
  static ArrayFiles at(const fs::path& path);

  fs::path list() const { return fs::path(array).replace_extension(".jsonl"); }
  /// The folder of the job from which both files are written.
  fs::path job() const { return array.string() + ".job"; }
  /// Whether a list of Percepta's lies beside the array.
  bool has_list() const;
};

/// What a list says of one row. Lines of format 1 have only the input, a time and a fingerprint.
struct ListLine {
  std::string input;
  std::optional<double> time;
  int page = 0;
  double seconds = 0;
  Kind kind = Kind::kPicture;
  std::string date;
  std::string fingerprint;
  std::string sha256;
  std::string size;  ///< The input's bytes, as in a stamp.
  int rules = 0;
  std::string erratum;
  std::optional<uint64_t> checksum;

  /// Whether this row is a further moment of the input of an `earlier` one.
  bool continues(const ListLine& earlier) const {
    return (time || page > 0) && (earlier.time || earlier.page > 0) && input == earlier.input;
  }
  /// Whether these are the values that the line was written for, as far as it can tell.
  bool matches(std::span<const float> values) const {
    return !checksum || *checksum == checksum_of_rows(values);
  }
};

/// An array and its list, kept open, since a run may replace them. Safe from several threads.
class ArrayReader {
 public:
  /// Fails unless the array is a matrix of floats, and the list has a line for each row.
  explicit ArrayReader(const ArrayFiles& files);

  formats::MatrixShape shape() const { return shape_; }
  /// From the list's first line. One of format 1 has only the model and its fingerprint.
  const JobSettings& settings() const { return settings_; }
  /// The oldest version of the rules behind any row.
  int oldest_rules() const { return oldest_rules_; }
  bool has_errata() const { return has_errata_; }
  /// When the array was written, in nanoseconds.
  int64_t modified() const { return modified_; }

  ListLine line(int64_t row) const;
  void read(int64_t first_row, int64_t count, float* out) const;
  /// Calls `take` with the entry of each input, as far as the list describes it, and its first row.
  void for_each_entry(const std::function<void(Entry& entry, int64_t first_row)>& take) const;

  /// The failure that says that the array does not belong to its list.
  Failure mismatch() const;

 private:
  Json fields_of(int64_t row) const;

  File array_;
  formats::MatrixShape shape_;
  std::optional<File> list_;
  std::vector<int64_t> offsets_;  ///< Where each line starts in the list, and then its end.
  JobSettings settings_;
  int oldest_rules_ = 0;
  bool has_errata_ = false;
  int64_t modified_ = 0;
};

/// Writes the current rows, unless the files hold just those already, and sets the settings'
/// `list_id`. At no moment does a list lie beside another array than its own.
void write_array(const ArrayFiles& files, const Manifest& manifest, const RowReader& rows,
                 JobSettings& settings);

}  // namespace percepta::store
