#pragma once

#include <span>

#include "cli/array.h"

namespace percepta::cli {

/// The pooled vectors of an array or of a job's folder. They stay in their files.
class Index {
 public:
  explicit Index(const std::filesystem::path& path);

  int64_t width() const { return width_; }
  /// The row's line of the array's list, or the like for a folder. It has an input, a model and a
  /// fingerprint.
  Json source_of(int64_t row) const;
  /// Of each row to a query of unit length.
  std::vector<float> cosines_to(std::span<const float> query, int threads) const;

 private:
  /// Neighbouring rows in one file.
  struct Extent {
    std::filesystem::path file;
    int64_t offset = 0;
    int64_t first_row = 0;
    int64_t rows = 0;
  };

  void open_array(const ArrayFiles& files);
  void open_job(const std::filesystem::path& folder);
  void split_list();
  void score(std::span<const float> query, int64_t begin, int64_t end, float* out) const;

  std::filesystem::path list_path_;
  std::string list_;
  std::vector<std::string_view> lines_;
  std::vector<Extent> extents_;
  int64_t width_ = 0;
  std::optional<Stream> array_;  ///< Kept open, since a run may replace it meanwhile.
};

}  // namespace percepta::cli
