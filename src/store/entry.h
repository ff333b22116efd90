// What a job knows of one input.
#pragma once

#include "base/numbers.h"
#include "store/model.h"
#include "store/paths.h"

namespace percepta::store {

/// Neighbouring rows of one input that show one time or page.
struct Moment {
  int64_t rows = 0;
  std::optional<double> time;
  int page = 0;  ///< From 1, in a document.
};

/// An input's rows in the job's folder, and what they were made from.
struct StoredRows {
  std::string output;  ///< The file, within the job's folder.
  /// Where the rows start in a file that several inputs share, in bytes.
  std::optional<int64_t> offset;
  int64_t count = 0;
  int64_t width = 0;
  std::optional<uint64_t> checksum;  ///< Lines of format 1 have none.
  Stamp output_stamp;                ///< While it holds, the checksum need not be computed.
  std::optional<Kind> kind;          ///< Lines of the first release do not say.
  std::string description;           ///< The line's other fields, in JSON.

  Stamp stamp;          ///< The input's stamp before it was read.
  std::string sha256;   ///< The first release stored none.
  std::string date;     ///< The day of a pooled input, as date_of_file() found it.
  int rules = 0;        ///< The version of the rules by which the rows were made.
  std::string erratum;  ///< Why the rows are wrong, if an erratum applies to them.

  bool is_damaged = false;  ///< This run found the rows missing, or not as they were written.

  int64_t bytes() const { return count * width * int64_t{sizeof(float)}; }
  bool is_usable() const { return !is_damaged && erratum.empty(); }
  /// Whether the rows are those of a file that has this stamp and digest now.
  bool is_made_from(const Stamp& now, const std::string& digest) const {
    return now.is_file() && (sha256.empty() ? now.agrees_with(stamp) : digest == sha256);
  }
  /// A clip's frames, a recording's pooled windows or a document's pages. Rows that are not divided
  /// so have one moment, with no time or page.
  std::vector<Moment> moments(bool is_pooled) const;
  /// The length of a clip or a recording, or 0.
  double seconds() const;
};

/// An entry is current if it has rows and no error. With neither, it has no line in the manifest.
struct Entry {
  std::string input;  ///< An absolute path.
  std::optional<StoredRows> rows;
  std::string error;
  /// The digest or the stamp of the content that failed, by which a repeated failure is known.
  std::string failed_content;

  // These hold for one run.
  bool is_named = false;
  /// The file is excluded or has other content, and so will never need its rows again.
  bool has_obsolete_rows = false;

  bool is_current() const { return rows && error.empty(); }
  bool is_stale() const { return rows && !error.empty(); }
};

/// The entry's line in a manifest, with its newline.
std::string line_of(const Entry& entry);
/// Applies a line of a manifest to its entry. Throws a standard exception if it makes no sense.
void apply_line(const Json& line, Entry& entry);

}  // namespace percepta::store
