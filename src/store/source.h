#pragma once

#include "store/model.h"

namespace percepta::store {

inline constexpr std::array<std::string_view, 4> kKindsOfSource{"picture", "sound", "video",
                                                                "document"};

/// Neighbouring rows that come from one input. They are one moment of it, or all that it has, and
/// then `time` and `page` are those of the first.
struct Source {
  std::string input;
  int64_t first_row = 0;
  int64_t rows = 1;
  std::optional<double> time;
  int page = 0;  ///< From 1, in a document.
  Kind kind = Kind::kPicture;
  double seconds = 0;  ///< The length of a clip or a recording.
  // These three are empty or negative if an earlier release did not store them.
  std::string date;
  int64_t bytes = -1;
  std::string sha256;
  std::string fingerprint;  ///< That of the model that made the rows.

  /// One of kKindsOfSource.
  const char* kind_name() const { return page > 0 ? "document" : name_of(kind); }
};

}  // namespace percepta::store
